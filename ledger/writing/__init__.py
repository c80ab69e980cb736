"""Making commits: the unit of work, the writer, and the state that it decides from."""
