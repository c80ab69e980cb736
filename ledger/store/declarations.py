"""A branch's declared predicates: their other spellings, and whether they have one value or many.

Each declaration is a commit. A branch goes by those that are live in its own history, so one that
is made on main changes nothing for a branch that had forked before. `versioning/respelling.py`
applies them to the writes that came earlier.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple
from uuid import uuid4

from ..db.session import Session
from ..model.commands import CommitMetadata
from ..model.entities import Link
from ..model.predicates import Predicate, Vocabulary
from .aliases import live_entities, read_links
from .contents import Contents
from .heads import Head
from .log import IN_BRANCH, IN_SEGMENT, query_segments
from .reverts import CommitSet, read_reverts, undone_by

STEP = "vocabulary"
_VERSIONS_CACHED = 1_000

_SELECT_DECLARING_COMMITS = f"""
SELECT seq, recorded_at, basis FROM everwas.commits
WHERE {IN_SEGMENT} AND step = '{STEP}' AND basis IS NOT NULL AND seq <= %(seq)s
ORDER BY recorded_at, seq
"""
_RENEW_VERSION = f"""
UPDATE everwas.branches SET vocabulary = %(version)s::uuid WHERE {IN_BRANCH} RETURNING vocabulary
"""
_RENEW_ALL_VERSIONS = """
UPDATE everwas.branches SET vocabulary = encode(substr(sha256(
    uuid_send(%(version)s::uuid) || int4send(branch)), 1, 16), 'hex')::uuid
WHERE scope = %(scope)s AND vocabulary IS NOT NULL
"""


class Declaration(NamedTuple):
    seq: int
    recorded_at: datetime
    predicate: Predicate


_cache: dict[str, Vocabulary] = {}
_EMPTY = Vocabulary()


def declaring(actor: str, predicate: Predicate, key: str | None = None) -> CommitMetadata:
    """The metadata of the commit that declares `predicate`."""
    return CommitMetadata(actor, STEP, key=key, basis={"declares": vars(predicate)})


def cached_vocabulary(version: str | None) -> Vocabulary | None:
    """The vocabulary with this version, if this process has read it."""
    return _cache.get(version) if version else _EMPTY


def vocabulary_of(session: Session, head: Head) -> Vocabulary:
    """The vocabulary at the head of a branch."""
    if (found := cached_vocabulary(head.vocabulary)) is None:
        if len(_cache) >= _VERSIONS_CACHED:
            _cache.clear()
        found = _cache[str(head.vocabulary)] = _read_vocabulary(session, head, head.seq)
    return found


def vocabulary_at(session: Session, head: Head, seq: int) -> Vocabulary:
    """The vocabulary as commit `seq` of the branch left it."""
    if head.vocabulary and seq < head.seq:
        return _read_vocabulary(session, head, seq)
    return vocabulary_of(session, head)


def read_declarations(session: Session, head: Head) -> list[Declaration]:
    """All the branch's declarations, live or not, oldest first. Erased ones are left out."""
    rows = query_segments(session, head, _SELECT_DECLARING_COMMITS, seq=head.seq)
    contents = Contents(session, head)
    contents.load(digests=(basis for *_, basis in rows))
    return declarations_in((seq, at, contents.value(basis) or {}) for seq, at, basis in rows)


def declarations_in(commits: Iterable[tuple[int, datetime, dict[str, Any]]]) -> list[Declaration]:
    """Read the declarations among commits, each given as its number, its time and its basis."""
    said = ((seq, at, basis.get("declares")) for seq, at, basis in commits)
    return [Declaration(seq, at, Predicate(**fields)) for seq, at, fields in said if fields]


def live_vocabulary(
    declarations: Iterable[Declaration], dead: CommitSet, links: Iterable[Link] = ()
) -> Vocabulary:
    predicates = (each.predicate for each in declarations if not dead.has(each.seq))
    return Vocabulary(predicates, live_entities(links, dead))


def has_declared(session: Session, head: Head) -> bool:
    """Whether the branch's log has a declaration or an alias, live or not."""
    return bool(read_declarations(session, head) or read_links(session, head))


def renew_version(session: Session, head: Head) -> Head:
    """Call this under the scope's lock, when a branch's declarations, aliases or reverts change."""
    if head.vocabulary or has_declared(session, head):
        version = session.value(_RENEW_VERSION, head.params(version=uuid4().hex))
        return head._replace(vocabulary=version)
    return head


def renew_all_versions(session: Session, head: Head) -> None:
    """For an erasure, which may have taken a declaration from every branch."""
    session.rows(_RENEW_ALL_VERSIONS, head.params(version=uuid4().hex))


def _read_vocabulary(session: Session, head: Head, seq: int) -> Vocabulary:
    declarations = (each for each in read_declarations(session, head) if each.seq <= seq)
    links = (link for link in read_links(session, head) if link.seq <= seq)
    return live_vocabulary(declarations, undone_by(read_reverts(session, head), seq), links)
