"""What every kind of undoing shares: making one such commit, and reporting on many scopes."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.erasure import erase as erasure
from ...ledger.errors import Conflict, Unfinished
from ...ledger.format.records import EventRecord
from ...ledger.model.commands import Command, CommitMetadata
from ...ledger.model.rendering import count
from ...ledger.store.holds import custody_commits
from ...ledger.store.reverts import CommitSet
from ...ledger.versioning.outcome import Outcome, check_effect, finish_with_outcome
from ...ledger.versioning.revert import Consequences, revert
from ...ledger.writing.open_commit import OpenCommit
from ...ledger.writing.writer import Writer
from .base import MemoryBase

_NOT_UNDONE = {
    "holds": "this lifts no hold; only `release` does",
    "releases": "this brings back no hold that was released; only `hold` does",
    "retains": "this leaves the retention policy as it is; only `retain` changes it",
}


@dataclass
class Reverted:
    """The result of a revert across scopes.

    Attributes:
        step: The label of each commit that the revert made.
        dry_run: Whether this is only a preview.
        scopes: The outcome in each scope that was done, by scope.
        already: The scopes in which all that matched had been undone before.
        failed: The error of each scope that could not be done, by scope.
        branches: The open branches and proposals, by scope, that were left alone although they have
            something that matches.
        notes: What a cascade could not see, and what it took that landed while it ran.
    """

    step: str
    dry_run: bool
    scopes: dict[str, Outcome] = field(default_factory=dict)
    already: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    branches: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Undoing(MemoryBase):
    """A memory that can make a commit which takes others back."""

    def _undo(
        self,
        meta: CommitMetadata,
        asked: str,
        choose: Callable[[OpenCommit], CommitSet],
        dry_run: bool,
        expect_effect: str | None = None,
        retraction: Command | None = None,
    ) -> Outcome:
        """Revert what `choose` picks under the lock. `asked` tells a repeat of the key."""
        expected = check_effect(expect_effect)
        with self._open_commit(meta) as pending:
            pending.note(lambda: asked)
            done = Consequences()
            if not pending.repeats and ((picked := choose(pending)) or not retraction):
                done = _revert(pending.writer, picked)
            if retraction:
                pending.only(retraction)
                taken = {
                    record.fact
                    for record in pending.records
                    if isinstance(record, EventRecord)
                    and record.write
                    and record.kind == "retracted"
                }
                done.survivors = [each for each in done.survivors if each.fact.id not in taken]
                done.terms += [["blocks"]] * bool(retraction.blocks)
            return finish_with_outcome(
                pending, self._address, done, dry_run=bool(dry_run), expect_effect=expected
            )


def _revert(writer: Writer, picked: CommitSet) -> Consequences:
    if picked and writer.write_model.undone.covers(picked):
        writer.note(["all that this reverts was reverted already"])
    elif erasure.among_erasures(writer.session, writer.head, picked):
        writer.note(["what was erased in those commits stays erased"])
    own = (each for each in custody_commits(writer.session, writer.head) if each.branch == 0)
    writer.note(_NOT_UNDONE[each.does] for each in own if picked.has(each.seq))
    return revert(writer, picked)


def expect_effects(preview: Reverted, effects: dict[str, Any]) -> None:
    """Raise `Conflict` unless `preview` has the `effects` that the caller saw earlier.

    A scope that was previewed then may have been done since, by a run that was cut short.
    """
    now = {scope: each.effect for scope, each in preview.scopes.items() if not each.repeated}
    differing = [scope for scope, effect in now.items() if effects.get(scope) != effect]
    differing += effects.keys() - {*preview.scopes, *preview.already, *preview.failed}
    if differing:
        raise Conflict(
            f"this would no longer do what its preview showed in {excerpt(min(differing))}, "
            "so nothing was stored; preview it again",
            preview=preview,
        )


def label_for(kind: str, asked: str) -> str:
    """The default step of an undo across scopes, which the same call gets again."""
    return f"{kind}-{hashlib.sha256(asked.encode()).hexdigest()[:8]}"


def refuse_unfinished(done: Reverted) -> None:
    """Raise `Unfinished` if any scope has failed."""
    if done.failed:
        scope, error = next(iter(done.failed.items()))
        raise Unfinished(
            f"{count(len(done.scopes), 'scope')} done and {len(done.failed):,} not, such as "
            f"{excerpt(scope)}: {error}; the same call again takes up the rest",
            done,
        )
