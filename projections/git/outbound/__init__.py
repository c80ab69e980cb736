"""From the ledger to Git."""
