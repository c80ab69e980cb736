"""Checkpoints: every head at one moment, to be kept where the database's owner cannot reach."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from ..base.display import excerpt
from ..base.type_adapters import adapter
from ..base.validation import check_name
from ..db.session import Session
from ..errors import InvalidInput
from ..store.branches import find_tag, list_branches, list_tags
from ..store.heads import MAIN, BranchRef, Head, list_scopes, read_head
from ..store.log import hash_at, is_stored


@dataclass(frozen=True)
class Anchor:
    """Where a branch ended, or what a tag named."""

    scope: str
    kind: Literal["branch", "tag"]
    name: str
    seq: int
    hash: str | None


@dataclass(frozen=True)
class Checkpoint:
    """It holds names and hashes, and nothing that was said."""

    format: Literal[1]
    taken_at: datetime
    anchors: list[Anchor] = field(hash=False)


def take_checkpoint(session: Session) -> Checkpoint:
    """The session must be a snapshot."""
    taken_at, anchors = session.value("SELECT everwas.clock()"), list[Anchor]()
    for name in (scope.name for scope in list_scopes(session)):
        main = read_head(session, BranchRef(name))
        anchors += (
            Anchor(name, "branch", b.name, b.head, b.hash) for b in list_branches(session, main)
        )
        anchors += (Anchor(name, "tag", t.name, t.seq, t.hash) for t in list_tags(session, main))
    return Checkpoint(1, taken_at, anchors)


def read_checkpoint(file: Path) -> Checkpoint:
    try:
        found = adapter(Checkpoint).validate_json(file.read_text("utf-8-sig"), strict=True)
    except OSError as error:
        raise InvalidInput(f"cannot read {file}: {error.strerror}") from error
    except ValueError:
        raise InvalidInput(f"{file} is not what `everwas checkpoint` prints") from None
    for anchor in found.anchors:
        check_name(anchor.scope, f"{file}: scope")
        check_name(anchor.name, f"{file}: name")
        if not 0 <= anchor.seq < 2**63 or set(anchor.hash or "") - set("0123456789abcdef"):
            raise InvalidInput(f"{file}: the entry for {excerpt(anchor.scope)} is faulty")
    return found


def departures(session: Session, main: Head, anchors: Iterable[Anchor]) -> Iterator[str]:
    """How a scope whose chains are sound fails to go on from `anchors`."""
    for anchor in anchors:
        name, seq = excerpt(anchor.name), anchor.seq
        if not main.scope:
            yield "the scope is missing"
        elif anchor.kind == "tag":
            tag = find_tag(session, main, anchor.name)
            if tag is None or tag.hash != anchor.hash:
                yield f"tag {name} no longer names #{seq}"
        elif anchor.name != MAIN:  # Its name may have gone to another branch since.
            if anchor.hash and not is_stored(session, main, anchor.hash):
                yield f"branch {name} has lost #{seq}, or that has been rewritten"
        elif hash_at(session, main, seq) == anchor.hash:
            continue
        elif is_stored(session, main, anchor.hash):
            yield f"#{seq} has been moved from main to another branch, as a pull may do"
        elif main.seq < seq:
            yield f"the log has been cut: it ends at #{main.seq}, and went up to #{seq}"
        else:
            yield f"the chain has been rewritten, at #{seq} or before"
