"""Claude's memory tool on a ledger. Users import it as `everwas.anthropic`."""
