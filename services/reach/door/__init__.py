"""Translates HTTP and MCP to the bus."""
