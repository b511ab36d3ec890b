"""For one person's desktop: a project made from an MCP client's servers, and a stdio bridge."""
