"""Reading and writing the ledger's tables, one module for each kind of row."""
