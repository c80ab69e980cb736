"""Moving commits between databases unchanged: backups, loads and received commits."""
