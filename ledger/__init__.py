"""The ledger: its words, its rules, the log, and the queries over the log."""
