"""Every fact's periods and wording at every commit, and the reads on them."""
