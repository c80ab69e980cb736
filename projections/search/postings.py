"""The inverted index: for each term, the documents that have it.

A *posting* is eight bytes: a document's number, the term's count in it, and the document's length.
A row of `postings` is a *block* of one term's postings, in the order of their documents. The first
is spelled out in columns, and keys the block. The rest are packed in `later`. So a term that occurs
once takes one plain row, as every posting did in format 1.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from ...ledger.base.canonical_json import canonical
from ...ledger.db.session import Session, array, is_in
from ..base import BUILT

POSTING = struct.Struct(">IHH")
_LARGEST = 0xFFFF  # A greater count or length is stored as this.
# Adding a posting rewrites its block, and each block costs a row and an index entry.
_BLOCK_BYTES = 64 * POSTING.size
_BLOCKS_AT_ONCE, _POSTINGS_REMOVED_AT_ONCE = 5_000, 50_000

_FIRST = f"""int8send(
    (doc::bigint << 32) + (least(count, {_LARGEST})::bigint << 16) + least(length, {_LARGEST}))"""
# The numbers are big-endian, so their bytes compare as they do.
_ENDS_AFTER_KNOWN = "substr(later, octet_length(later) - 7, 4) > int4send(%(known)s::integer)"
# The postings of a row whose `doc` is known, up to the last document that is.
KNOWN_POSTINGS = f"""{_FIRST} || CASE WHEN {_ENDS_AFTER_KNOWN} THEN substr(later, 1, (
    SELECT min(at) - 1 FROM generate_series(1, octet_length(later), 8) at
    WHERE substr(later, at, 4) > int4send(%(known)s::integer))) ELSE later END"""

_SELECT_RANGES = f"""
SELECT ARRAY (
    SELECT (
        SELECT coalesce(string_agg({KNOWN_POSTINGS}, ''), '') FROM everwas.postings
        WHERE {BUILT} AND term >= r ->> 0 AND term < r ->> 1 AND doc <= %(known)s)
    FROM jsonb_array_elements(%(ranges)s::jsonb) r
), (SELECT total_length FROM everwas.documents WHERE {BUILT} AND doc = %(known)s)
"""
_SELECT_LAST_BLOCKS = f"""
SELECT wanted, b.* FROM jsonb_array_elements_text(%(terms)s::jsonb) wanted, LATERAL (
    SELECT doc, octet_length(later) FROM everwas.postings
    WHERE {BUILT} AND term = wanted ORDER BY doc DESC LIMIT 1) b
"""
# A row that has the key of a stored block adds its `later` postings to that block.
_ADD_BLOCKS = """
INSERT INTO everwas.postings AS p (scope, build, term, doc, count, length, later)
SELECT %(scope)s, %(build)s, r ->> 0, (r -> 1)::integer, (r -> 2)::integer, (r -> 3)::integer,
       decode(r ->> 4, 'hex')
FROM jsonb_array_elements(%(blocks)s::jsonb) r
ON CONFLICT (scope, build, term, doc) DO UPDATE SET later = p.later || excluded.later
"""
_SELECT_BLOCKS = f"SELECT term, doc, {_FIRST} || later FROM everwas.postings WHERE {BUILT}"
_SELECT_NEXT_BLOCKS = f"""
{_SELECT_BLOCKS} AND term >= %(term)s AND (term, doc) > (%(term)s, %(doc)s)
ORDER BY term, doc LIMIT {_BLOCKS_AT_ONCE}
"""
_SELECT_BLOCKS_THAT_HAVE = f"""
SELECT DISTINCT b.* FROM jsonb_to_recordset(%(postings)s::jsonb) r (word text, number integer),
     LATERAL ({_SELECT_BLOCKS} AND term = word AND doc <= number ORDER BY doc DESC LIMIT 1) b
"""
_STARTS_WITH_ONE = is_in("doc", "SELECT unnest(%(docs)s::integer[])")
_DELETE_LONE_POSTINGS = f"""
DELETE FROM everwas.postings WHERE {BUILT} AND later = '' AND {_STARTS_WITH_ONE}
"""
_SELECT_BLOCKS_THAT_START_WITH = f"{_SELECT_BLOCKS} AND {_STARTS_WITH_ONE}"
_DELETE_BLOCKS = f"""
DELETE FROM everwas.postings
WHERE {BUILT} AND term = ANY (%(terms)s::text[]) AND doc BETWEEN %(first)s AND %(last)s
  AND {is_in("doc || ' ' || term", "SELECT unnest(%(keys)s::text[])")}
"""
_DELETE_UNKNOWN_BLOCKS = f"DELETE FROM everwas.postings WHERE {BUILT} AND doc > %(known)s"
_SELECT_PARTLY_KNOWN_BLOCKS = f"{_SELECT_BLOCKS} AND {_ENDS_AFTER_KNOWN}"

Params = dict[str, Any]  # The statement parameters that name a keyword build.
TermRange = tuple[str, str]  # From the first term to before the second.


def pack(doc: int, count: int, length: int) -> bytes:
    """Make a posting."""
    return POSTING.pack(doc, min(count, _LARGEST), min(length, _LARGEST))


def documents_in(postings: bytes) -> list[int]:
    return [doc for doc, _, _ in POSTING.iter_unpack(postings)]


def only(term: str) -> TermRange:
    """Make the range that has one term. No term has a NUL."""
    return term, term + "\x01"


def read(session: Session, build: Params, ranges: Sequence[TermRange]) -> tuple[list[bytes], int]:
    """Read the `known` documents' postings in each range, and those documents' total length."""
    [(found, length)] = session.rows(_SELECT_RANGES, build | {"ranges": canonical(ranges)})
    return [bytes.fromhex(postings) for postings in found], length or 0


def in_order(session: Session, build: Params) -> Iterator[bytes]:
    """Yield each posting of a build, after its term. One that is out of order comes as no bytes."""
    after, last = {"term": "", "doc": -1}, ("", b"")
    while rows := session.rows(_SELECT_NEXT_BLOCKS, build | after):
        for term, _, packed in rows:
            block, start = bytes.fromhex(packed), term.encode()
            for at in range(0, len(block), POSTING.size):
                posting = block[at : at + POSTING.size]
                yield start + posting if (term, posting) > last else b""
                last = term, posting
        after = {"term": rows[-1][0], "doc": rows[-1][1]}


class Appender:
    """Collects the postings of new documents, so that each term's last block is rewritten once."""

    # Postgres cannot reuse the room of a block that its own transaction has replaced.
    MOST_POSTINGS, MOST_TERMS = 2_000_000, 100_000

    def __init__(self, session: Session, build: Params) -> None:
        self._session, self._build = session, build
        self._new: dict[str, bytearray] = defaultdict(bytearray)
        self._count = 0

    def add(self, doc: int, length: int, counts: Mapping[str, int]) -> None:
        """Take the terms of a document, which must come after all the others."""
        once = pack(doc, 1, length)
        for term, count in counts.items():
            self._new[term] += once if count == 1 else pack(doc, count, length)
        self._count += len(counts)
        if self._count >= self.MOST_POSTINGS or len(self._new) >= self.MOST_TERMS:
            self.flush()

    def flush(self) -> None:
        """Store what has been added."""
        terms = sorted(self._new)
        for start in range(0, len(terms), _BLOCKS_AT_ONCE):
            self._append(terms[start : start + _BLOCKS_AT_ONCE])
        self._count = 0

    def _append(self, terms: list[str]) -> None:
        found = self._session.rows(_SELECT_LAST_BLOCKS, self._build | {"terms": canonical(terms)})
        last = {term: (doc, _BLOCK_BYTES - POSTING.size - size) for term, doc, size in found}
        new: list[tuple[str, bytes]] = []
        for term in terms:
            postings, (doc, room) = bytes(self._new.pop(term)), last.get(term, (0, 0))
            if room:
                new.append((term, pack(doc, 0, 0) + postings[:room]))
            starts = range(room, len(postings), _BLOCK_BYTES)
            new += ((term, postings[start : start + _BLOCK_BYTES]) for start in starts)
        _add(self._session, self._build, new)


def pack_terms(terms: Iterable[str]) -> str:
    """Spell a document's terms, in hex, as its row keeps them for `remove`."""
    return "\0".join([*terms, ""]).encode().hex()


def remove(session: Session, build: Params, documents: Mapping[int, str | None]) -> None:
    """Remove the postings of some documents, each of which is given with its packed terms.

    A document from format 1 has None. Its postings each start a block, and take a pass over the
    whole build to find.
    """

    def stays(doc: int) -> bool:
        return doc not in documents

    if old := [str(doc) for doc, terms in documents.items() if terms is None]:
        params = build | {"docs": array(old)}
        session.rows(_DELETE_LONE_POSTINGS, params)
        _rewrite(session, build, session.rows(_SELECT_BLOCKS_THAT_START_WITH, params), stays)
    wanted = (
        {"word": term, "number": doc}
        for doc in sorted(documents)
        for term in bytes.fromhex(documents[doc] or "").decode().split("\0")[:-1]
    )
    while some := list(islice(wanted, _POSTINGS_REMOVED_AT_ONCE)):
        found = session.rows(_SELECT_BLOCKS_THAT_HAVE, build | {"postings": canonical(some)})
        _rewrite(session, build, found, stays)


def rewind(session: Session, build: Params, kept: int) -> None:
    """Remove the postings of all but the first `kept` documents."""
    session.rows(_DELETE_UNKNOWN_BLOCKS, build | {"known": kept})
    found = session.rows(_SELECT_PARTLY_KNOWN_BLOCKS, build | {"known": kept})
    _rewrite(session, build, found, lambda doc: doc <= kept)


def _rewrite(
    session: Session, build: Params, rows: list[Any], stays: Callable[[int], bool]
) -> None:
    """Replace the blocks in `rows` with the postings of those of their documents that stay."""
    for start in range(0, len(rows), _BLOCKS_AT_ONCE):
        terms, firsts, packed = zip(*rows[start : start + _BLOCKS_AT_ONCE], strict=True)
        keys = [f"{doc} {term}" for term, doc in zip(terms, firsts, strict=True)]
        among = {"terms": list({*terms}), "first": min(firsts), "last": max(firsts)}
        session.rows(_DELETE_BLOCKS, build | among | {"keys": keys})
        old = (POSTING.iter_unpack(bytes.fromhex(block)) for block in packed)
        new = (b"".join(pack(*posting) for posting in block if stays(posting[0])) for block in old)
        _add(session, build, zip(terms, new, strict=True))


def _add(session: Session, build: Params, new: Iterable[tuple[str, bytes]]) -> None:
    rows = [(term, *POSTING.unpack_from(b), b[POSTING.size :].hex()) for term, b in new if b]
    session.rows(_ADD_BLOCKS, build | {"blocks": canonical(rows)})
