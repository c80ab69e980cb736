"""The tools that a model gets over MCP."""
