"""Keeping an entity's other names when an erasure takes some of them."""

from collections.abc import Collection, Iterator

from ..db.session import Session
from ..model.commands import CommitMetadata
from ..model.entities import Alias
from ..store.aliases import has_any_alias, read_links
from ..store.branches import list_branches
from ..store.declarations import vocabulary_of
from ..store.heads import BranchRef, Head, read_head
from ..writing.writer import Writer
from .aliasing import alias_records, listed
from .revert import join


def names_left(session: Session, main: Head, erased: Collection[str]) -> list[str]:
    """The names that stay, of the entities that lose one when the claims `erased` go."""
    found = _losing_names(session, main, erased)
    return sorted({name for _, _, left in found for name in left})


def note_on_names_left(names: list[str]) -> list[str]:
    """The note of an erasure's receipt for the names that it left, if there are any."""
    said = f"this leaves what was said of {listed(names)}, as an alias never widens an erasure"
    return [said] if names else []


def hand_over(writer: Writer, actor: str, erased: Collection[str]) -> bool:
    """Before an entity's own name is erased, commit an alias that gives it one that stays.

    Its facts are stored under that name, so they would all go with it otherwise. `writer` is on
    main. Returns whether any branch needed this.
    """
    found = list(_losing_names(writer.session, writer.head, erased))
    needed = [
        (at, Alias(max(left, key=len), [name])) for at, name, left in found if name not in left
    ]
    for address, alias in needed:
        on_main = address == BranchRef(address.scope)
        own = writer if on_main else Writer(writer.session, address)
        own.begin(CommitMetadata(actor))
        join(own, alias_records(own, alias))
        own.seal()
        own.flush()
    return bool(needed)


def _losing_names(
    session: Session, main: Head, erased: Collection[str]
) -> Iterator[tuple[BranchRef, str, list[str]]]:
    """Yield the open branch, the name and the remaining names of each entity that loses some."""
    branches = list_branches(session, main) if erased and has_any_alias(session, main) else []
    for branch in (each for each in branches if each.status == "open"):
        head = read_head(session, address := BranchRef(main.scope_name, branch.name))
        links = read_links(session, head) if head.vocabulary else []
        gone = {
            name.text for link in links for name in (link.name, link.other) if name.id in erased
        }
        for alias in vocabulary_of(session, head).entities.aliases if gone else ():
            names = [alias.name, *alias.others]
            if (left := [name for name in names if name not in gone]) and left != names:
                yield address, alias.name, left
