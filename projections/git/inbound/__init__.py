"""Read a Git repository into the ledger: other databases' commits, and people's edits."""
