"""Open Graphiti's graph for reading, in a Kuzu file or on a Neo4j server."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ....ledger.base.urls import split_url
from ....ledger.errors import InvalidInput, Unavailable
from .graphiti import Graph


def is_kuzu(path: Path) -> bool:
    """Return whether `path` is a file that starts with Kuzu's header."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"KUZU"


@contextmanager
def kuzu(path: Path) -> Iterator[Graph]:
    """Open the graph in a Kuzu database file."""
    driver = _driver("kuzu")
    try:
        database = driver.Database(str(path), read_only=True, buffer_pool_size=256 << 20)
        with closing(database), closing(driver.Connection(database)) as connection:

            def query(cypher: str, parameters: dict[str, Any]) -> Iterator[Any]:
                return iter(connection.execute(cypher, parameters).get_all())

            yield Graph(
                query, "(a:Entity)-[:RELATES_TO]->(e:RelatesToNode_)-[:RELATES_TO]->(b:Entity)"
            )
    except RuntimeError as error:
        raise InvalidInput(
            f"cannot read {path} as Graphiti's: {str(error).splitlines()[0]}"
        ) from None


@contextmanager
def neo4j(url: str) -> Iterator[Graph]:
    """Open the graph on a Neo4j server.

    The URL may name a user, a password and a database. `NEO4J_USER` and `NEO4J_PASSWORD`, which
    Graphiti reads too, stand in for missing credentials.
    """
    driver = _driver("neo4j")
    parts = split_url(url, "the URL of Neo4j", "bolt://user:password@host:7687")
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    user = unquote(parts.username or "") or os.environ.get("NEO4J_USER", "neo4j")
    password = unquote(parts.password or "") or os.environ.get("NEO4J_PASSWORD")
    options = {"telemetry_disabled": True, "connection_timeout": 10}
    reading = {"default_access_mode": driver.READ_ACCESS, "database": parts.path.strip("/") or None}
    try:
        with (
            driver.GraphDatabase.driver(
                address, auth=password and (user, password), **options
            ) as server,
            server.session(**reading) as session,
        ):

            def query(cypher: str, parameters: dict[str, Any]) -> Iterator[Any]:
                return (record.values() for record in session.run(cypher, parameters))

            yield Graph(query, "(a:Entity)-[e:RELATES_TO]->(b:Entity)")
    except (driver.exceptions.Neo4jError, driver.exceptions.DriverError, ValueError) as error:
        raise Unavailable(f"Neo4j at {address}: {str(error).splitlines()[0]}") from None


def _driver(name: str) -> Any:
    """Import an optional database driver, or say how to install it."""
    try:
        return import_module(name)
    except ImportError:
        raise Unavailable(f"this needs {name}: pip install 'everwas[graphiti]'") from None
