"""The state projection, which has every fact's periods and wording, and the reads of facts."""
