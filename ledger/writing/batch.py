"""Batching the records that are sent to the SQL function `everwas.append`."""

from collections.abc import Callable, Iterable, Iterator
from json.encoder import encode_basestring as _quoted
from typing import TypeVar

from ..format.records import ClaimRecord, ContentRecord
from ..limits import MOST_CHARS
from ..model.identity import Keys

T = TypeVar("T")


def in_batches(items: Iterable[T], most: int, chars: Callable[[T], int]) -> Iterator[list[T]]:
    """Group `items` into lists of at most `most` items, and of a bounded number of characters."""
    batch, size = list[T](), 0
    for item in items:
        batch.append(item)
        size += chars(item)
        if len(batch) >= most or size > MOST_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Batch:
    """The records that are waiting to be stored, as JSON, by table."""

    def __init__(self) -> None:
        self.claims: list[str] = []
        self.contents: list[str] = []
        self.writes: list[str] = []
        self.events: list[str] = []
        self.commits: list[str] = []
        self.requests: list[str] = []
        self.chars = 0  # Of the content, which is all that can be large.

    def has_log(self) -> bool:
        return bool(self.writes or self.events or self.commits)

    def add_claim(self, c: ClaimRecord, keys: Keys) -> None:
        self.chars += len(c.body)
        self.claims.append(
            f'["{c.fact}","{c.slot}","{keys[0]}","{keys[1]}","{keys[2]}","{c.digest}","{c.salt}",'
            f"{_quoted(c.body)}]"
        )

    def add_content(self, c: ContentRecord) -> None:
        self.chars += len(c.body)
        self.contents.append(f'["{c.digest}","{c.salt}",{_quoted(c.body)}]')

    def take(self) -> str:
        """Return the whole batch as one JSON object, and leave it empty."""
        tables = {name: rows for name, rows in vars(self).items() if rows and name != "chars"}
        self.__init__()
        return "{" + ",".join(f'"{name}":[{",".join(rows)}]' for name, rows in tables.items()) + "}"
