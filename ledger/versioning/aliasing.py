"""An alias's records, the names whose facts it may move, and what its receipt says."""

from collections.abc import Iterator, Sequence

from ..base.display import excerpt
from ..format.records import WriteRecord
from ..model.entities import Alias, Entities, Link
from ..model.identity import Identity
from ..model.results import ERASED
from ..store.reverts import CommitSet
from ..writing.writer import Writer

_LISTED = 5


def alias_records(writer: Writer, alias: Alias) -> list[WriteRecord]:
    """The records for `alias` in the open commit. Their names are stored once they are added."""
    commit, names = writer.commit, [Identity(name) for name in (alias.name, *alias.others)]
    writer.contents.look_up(names)
    own, *others = map(writer.contents.offer_claim, names)
    return [
        WriteRecord(
            *(commit.seq, n, "alias", commit.recorded_at, other.slot, other.fact, other.digest),
            actor=commit.actor,
            old=own.fact,
            old_slot=own.slot,
            whole_slot=True,
        )
        for n, other in enumerate(others, 1)
    ]


def names_touched(links: Sequence[Link], before: Entities, after: Entities) -> set[str]:
    """All the names of the entities that `links` have changed, by coming or going."""
    touched = set[str]()
    for entities in (before, after):
        found = set[str]()
        for name in (name.text for link in links for name in (link.name, link.other)):
            if name and name not in found:
                found.update(entities.names_of(name))
        touched |= found
    return touched


def notes_on_joined(added: Sequence[Link], before: Entities, after: Entities) -> Iterator[str]:
    """Say where an alias reaches further than the names that it gives, or changes nothing."""
    given = {name.text for link in added for name in (link.name, link.other) if name.text}
    if all(before.name_of(name) == after.name_of(name) for name in given):
        yield "these names were one entity already, so no fact changes"
    for was in sorted({before.name_of(name) for name in given if name in before}):
        others = [name for name in before.names_of(was) if name not in given]
        if others and was != after.name_of(was):
            yield (
                f"an earlier alias brings along {listed(others)}, "
                f"whose facts now show under {excerpt(after.name_of(was))} too"
            )


def notes_on_turned(links: Sequence[Link], dead: CommitSet) -> Iterator[str]:
    """Say which aliases a revert undoes or brings back."""
    by_alias: dict[tuple[int, bool, str | None], list[str]] = {}
    for seq, n, name, other in links:
        by_alias.setdefault((seq, dead.has(seq, n), name.text), []).append(other.text or ERASED)
    for (seq, undone, name), others in by_alias.items():
        verb = "undoes" if undone else "brings back"
        yield f"this {verb} the alias of {listed(others)} to {excerpt(name or ERASED)} in #{seq}"


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(map(excerpt, names[:_LISTED])) + more
