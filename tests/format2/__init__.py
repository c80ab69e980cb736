"""A ledger with every feature of format 2, as the release that brought that format stored it."""
