"""From settings to a running ledger: the connection, the models and the workers."""
