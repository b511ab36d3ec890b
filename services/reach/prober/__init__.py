"""Knows which tools can be reached, and serves the lists."""
