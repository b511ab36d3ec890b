"""Decides whether a call may run, and with which arguments."""
