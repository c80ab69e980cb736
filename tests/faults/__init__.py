"""Many clients at work while their servers are killed, cut off and starved of disk, and an audit.

A seed fixes the order of the faults and each client's choices, but not how they interleave.
"""
