"""mem0's interface on a ledger. Users import it as `everwas.mem0`."""
