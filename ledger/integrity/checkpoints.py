"""Checkpoints: the hash of every branch and tag at one moment.

A hash chain alone cannot show that its end was cut off, or that all of it was rewritten. A
checkpoint that is kept out of reach of the database's owner shows both.
"""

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
    """One entry of a checkpoint: the last commit of a branch, or the commit that a tag named.

    Attributes:
        scope: The name of the scope.
        kind: `branch` or `tag`.
        name: The name of the branch or tag.
        seq: The number of the commit.
        hash: The hash of the commit, or None if `seq` is 0, which stands for the empty start.
    """

    scope: str
    kind: Literal["branch", "tag"]
    name: str
    seq: int
    hash: str | None


@dataclass(frozen=True)
class Checkpoint:
    """The state of every branch and tag at one moment, for a later `verify` to compare with.

    A checkpoint holds names and hashes, and none of the content of any fact.

    Attributes:
        format: The version of the checkpoint's format.
        taken_at: When the checkpoint was taken, by the database's clock.
        anchors: One entry for each branch and each tag of every scope.
    """

    format: Literal[1]
    taken_at: datetime
    anchors: list[Anchor] = field(hash=False)


def take_checkpoint(session: Session) -> Checkpoint:
    """Record every branch and tag of every scope. `session` must read from one snapshot."""
    taken_at, anchors = session.now(), list[Anchor]()
    for name in (scope.name for scope in list_scopes(session)):
        main = read_head(session, BranchRef(name))
        anchors += (
            Anchor(name, "branch", b.name, b.head, b.hash) for b in list_branches(session, main)
        )
        anchors += (Anchor(name, "tag", t.name, t.seq, t.hash) for t in list_tags(session, main))
    return Checkpoint(1, taken_at, anchors)


def read_checkpoint(file: Path) -> Checkpoint:
    """Read a file that `everwas checkpoint` printed. Raises `InvalidInput` for any other file."""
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
    """Yield a sentence for each of `anchors` that the scope's history no longer contains.

    This compares only stored hashes, so the scope's chains must have been verified first.
    """
    for anchor in anchors:
        name, seq = excerpt(anchor.name), anchor.seq
        if not main.scope:
            yield "the scope is missing"
        elif anchor.kind == "tag":
            tag = find_tag(session, main, anchor.name)
            if tag is None or tag.hash != anchor.hash:
                yield f"tag {name} no longer names #{seq}"
        elif anchor.name != MAIN:
            # Another branch may have taken this name since, so look for the commit by its hash.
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
