"""MCP over streamable HTTP. Nothing ties a client to one door."""
