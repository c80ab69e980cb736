"""The Postgres that everwas runs by itself when it is given no URL."""
