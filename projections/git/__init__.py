"""Export a scope as a Git repository, and read such a repository back into a ledger.

`format` defines the files of an export, `outbound` writes them to Git, and `inbound` reads them
from Git. The modules beside those packages run the `git` program, reach remotes, keep mirrors
current and verify an export.
"""
