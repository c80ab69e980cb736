"""From Git to the ledger: other databases' commits, and people's edits."""
