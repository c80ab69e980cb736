"""Write a scope's ledger commits to a Git repository."""
