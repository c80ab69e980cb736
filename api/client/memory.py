"""One branch of one scope, as one actor reads and writes it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from os import PathLike
from typing import Any, Unpack, cast

from ...ledger.base.display import excerpt
from ...ledger.base.read_notes import tell
from ...ledger.base.times import DateOrder, Time
from ...ledger.base.validation import check_path, check_words
from ...ledger.errors import Ambiguous, InvalidInput, NotFound
from ...ledger.model.commands import CommitMetadata, make_command, make_commit_metadata
from ...ledger.model.predicates import Predicate, check_aliases_size, check_predicate
from ...ledger.model.results import Fact, Receipt, has_words
from ...ledger.queries.points import Point
from ...ledger.rules.state import Op
from ...ledger.store.declarations import STEP, vocabulary_of
from ...ledger.store.heads import MAIN
from ...ledger.store.idempotency_keys import check_key
from ...ledger.versioning.outcome import Outcome, check_effect, finish_with_outcome
from ...ledger.versioning.revert import Consequences, declare
from ...ledger.writing.bulk.history import Imported, import_rows
from ...projections.state.filters import Filter
from ...projections.state.queries import read_at_once, read_facts
from ...workers.importers.files.history import HistoryReader
from .conversations import Adding
from .erasure import Erasing
from .git import GitSync
from .history import History
from .revert import Reverting
from .search import Searching
from .transaction import OF_THE_COMMIT, Transaction
from .writes import Provenance, Writes, check_keywords


class Memory(Writes[Receipt], Searching, History, Reverting, GitSync, Adding, Erasing):
    """Each write is one commit, and is durable when it returns. Get one from `Ledger.scope`."""

    def __repr__(self) -> str:
        scope, branch = self._address
        return f"Memory(scope={scope!r}, branch={branch!r}, actor={self._actor!r})"

    @contextmanager
    def commit(self, **provenance: Unpack[Provenance]) -> Iterator[Transaction]:
        """Hold the scope's lock for the block, and store its writes as one commit.

        Nobody else writes in between, so this is a safe read-modify-write across processes. If
        the block raises, nothing is stored.
        """
        check_keywords("commit", provenance, Provenance)
        said_at = provenance.pop("said_at", None)
        meta = make_commit_metadata(self._actor, **cast(Any, provenance))
        shared = {"source": meta.source, "message": meta.message}
        if said_at is not None:
            shared["said_at"] = self._calendar.read(said_at, "said_at")
        with self._open_commit(meta) as pending:
            yield Transaction(pending, self._actor, self._calendar, shared, self._seq_of)

    def declare(
        self,
        predicate: str,
        *,
        exclusive: bool,
        aliases: Sequence[str] = (),
        description: str | None = None,
        key: str | None = None,
        dry_run: bool = False,
        expect_effect: str | None = None,
    ) -> Outcome:
        """Fix a predicate's spelling for all writers, and whether it has one value at a time.

        From this commit on, the facts are as if all had been said of that name. Reads of the past,
        and branches that have forked already, do not change. Reverting the commit undoes all of it.
        """
        self._refuse_if_proposing("declare")
        if self._address.branch != MAIN:
            raise InvalidInput("declare: call this on main; a branch has what it forked with")
        check_aliases_size(aliases)
        declared = check_predicate(predicate, exclusive, aliases, description)
        meta = CommitMetadata(
            self._actor, STEP, key=check_key(key), basis={"declares": vars(declared)}
        )
        expected = check_effect(expect_effect)
        with self._open_commit(meta) as pending:
            done = Consequences() if pending.repeats else declare(pending.writer, declared)
            return finish_with_outcome(
                pending, self._address, done, dry_run=bool(dry_run), expect_effect=expected
            )

    def predicates(self) -> list[Predicate]:
        """Those that are declared in this branch's history."""
        with self._reading(warn=True) as at:
            return list(vocabulary_of(at.session, at.head).predicates)

    def facts(
        self,
        *,
        as_of: Point | None = None,
        valid_at: Time | None = None,
        subject: str | None = None,
        predicate: str | None = None,
        object: Any = None,
        type: str | None = None,
        where: Mapping[str, Any] | None = None,
        status: str = "active",
    ) -> list[Fact]:
        """All facts that match, as known at `as_of`, with their status at `valid_at`.

        `valid_at` defaults to the time of `as_of`, and that to now. `where` keeps the facts whose
        metadata contains it. `status="any"` includes those that do not hold.
        """
        only = Filter.of(
            subject=subject,
            predicate=predicate,
            object=object,
            type=type,
            where=where,
            status=status,
        )
        moment = None if valid_at is None else self._calendar.read(valid_at, "valid_at")
        then = self._calendar.read(as_of, "as_of") if isinstance(as_of, date) else None
        with self._database.session(autocommit=True) as session:
            found = None
            if as_of is None or then:
                found = read_at_once(session, self._address, then, moment, only)
            if found is None:
                place = self._resolver(session, warn=True).place(as_of, "as_of")
                found = read_facts(session, place._replace(moment=moment or place.moment), only)
        if not found and (note := only.note_if_empty()):
            tell(note)
        return found

    def find(self, words: str, *, as_of: Point | None = None) -> Fact:
        """The one fact, holding or not, that contains all of `words` in any letter case.

        Raises `Ambiguous`, with the candidates, rather than choose among several.
        """
        wanted = check_words(words, "words")
        found = [fact for fact in self.facts(as_of=as_of, status="any") if has_words(fact, wanted)]
        if not found:
            raise NotFound(f"no fact mentions {excerpt(wanted)}")
        if len(found) > 1:
            raise Ambiguous(
                f"{len(found)} facts mention {excerpt(wanted)}; add words, or name one by its id",
                found,
            )
        return found[0]

    def import_file(
        self,
        path: str | PathLike[str],
        *,
        dates: DateOrder | None = None,
        encoding: str | None = None,
        keep_unknown: bool = False,
        progress: Callable[[int], object] | None = None,
    ) -> Imported:
        """Load a history file, all or nothing.

        `dates` says how to read 01/02/2024, and `encoding` a file that is not UTF-8. With
        `keep_unknown`, unknown fields become metadata instead of an error. `progress` is called
        with the number of bytes read so far.
        """
        self._refuse_if_proposing("import_file")
        if dates not in (None, "dmy", "mdy"):
            raise InvalidInput(f"dates: expected dmy or mdy, got {excerpt(dates)}")
        calendar = replace(self._calendar, order=dates or self._calendar.order)
        reader = HistoryReader(self._actor, calendar, keep_unknown, encoding)
        with reader.rows(check_path(path), progress) as rows:
            return import_rows(
                self._database, self._address, self._actor, self._runtime.types, rows
            )

    def _write(self, op: Op, arguments: dict[str, Any]) -> Receipt:
        of_commit = {name: arguments.pop(name, None) for name in OF_THE_COMMIT}
        if (point := arguments.get("unchanged_since")) is not None:
            arguments["unchanged_since"] = self._seq_of(point)
        command = make_command(op, self._actor, self._calendar, arguments)
        meta = make_commit_metadata(
            self._actor, message=command.message, source=command.source, **of_commit
        )
        meta = replace(meta, proposed=True) if self._proposing else meta
        return self._runtime.single_writes.write(self._address, meta, command)
