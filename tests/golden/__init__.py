"""A ledger stored by the release of format 1, and the calls that stored it. See `make.py`."""
