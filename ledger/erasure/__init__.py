"""Erasure: finding content and destroying it, while the log and its hashes stay intact."""
