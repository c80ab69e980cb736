"""everwas and its peers behind the same few calls, each with its best settings."""
