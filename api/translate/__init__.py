"""What the command line, HTTP and MCP share: reading arguments, and results as JSON."""
