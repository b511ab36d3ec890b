"""Turns wrong arguments into right ones where only one reading fits, and explains the rest."""
