"""Runs calls. The only service that touches a tool or its secrets."""
