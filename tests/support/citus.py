"""A Citus cluster of real servers, and databases that exist on each of them."""

from contextlib import ExitStack

import psycopg
from daemons import Postgres, server_folder
from psycopg.conninfo import conninfo_to_dict, make_conninfo

SETTINGS = {
    "shared_preload_libraries": "citus",
    "wal_level": "logical",
    "citus.enable_statistics_collection": "off",
    "citus.node_conninfo": "sslmode=prefer",
    # Each database has a background process on each server.
    "max_worker_processes": 200,
    "max_connections": 500,
}


class Cluster(ExitStack):
    """A coordinator and its workers, which trust each other."""

    def __init__(self, programs, workers=2, **settings):
        super().__init__()
        self.programs, self.settings, self.size = programs, SETTINGS | settings, workers

    def __enter__(self):
        self.nodes = []
        self.coordinator, *self.workers = (self.start_node() for _ in range(1 + self.size))
        self.url = self.coordinator.url
        return self

    def start_node(self):
        folder = self.enter_context(server_folder())
        settings = self.settings | {"citus.local_hostname": folder}
        node = Postgres(folder, programs=self.programs, auth="trust", **settings)
        self.nodes.append(self.enter_context(node))
        return node

    def on_each(self, sql, database="postgres", nodes=None):
        """Run a statement on each server by itself, and return each one's rows."""
        found = []
        for node in nodes or self.nodes:
            with psycopg.connect(node.url, dbname=database, autocommit=True) as connection:
                connection.execute("SET citus.enable_ddl_propagation = off")
                cursor = connection.execute(sql)
                found.append(cursor.fetchall() if cursor.description else None)
        return found

    def create_database(self, name):
        """Create a database that Citus spreads over the workers, and return its URL."""
        self.on_each(f"CREATE DATABASE {name} TEMPLATE template0 STRATEGY FILE_COPY")
        self.join(name, self.nodes)
        return make_conninfo(self.url, dbname=name)

    def join(self, database, nodes):
        """Make these servers, which have the database, part of its cluster."""
        self.on_each("CREATE EXTENSION citus", database, nodes)
        with psycopg.connect(self.url, dbname=database, autocommit=True) as coordinator:
            for node in nodes:
                add = "citus_set_coordinator_host" if node is self.coordinator else "citus_add_node"
                coordinator.execute(f"SELECT {add}(%s, 5432)", [host_of(node)])

    def freeze(self, template):
        """Let a database be copied, which Citus's own connections to it would prevent."""
        self.on_each(f"ALTER DATABASE {template} ALLOW_CONNECTIONS false")
        connected = f"FROM pg_stat_activity WHERE datname = '{template}'"
        self.on_each(f"SELECT pg_terminate_backend(pid, 5000) {connected}")


def host_of(node):
    return conninfo_to_dict(node.url)["host"]
