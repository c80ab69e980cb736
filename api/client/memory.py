"""`Memory`: one branch of one scope, as one actor reads and writes it.

The class is put together from the other modules of this package, each of which has one group of
calls. Arguments that a docstring leaves out are described in `signatures.SHARED_ARGUMENTS`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from os import PathLike
from typing import Any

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
from .signatures import checks_keywords, documents_arguments
from .transaction import OF_THE_COMMIT, Transaction
from .writes import Writes


@documents_arguments
class Memory(Writes[Receipt], Searching, History, Reverting, GitSync, Adding, Erasing):
    """One branch of one scope, as one actor reads and writes it. Get one from `Ledger.scope`.

    Each write is one commit, and is durable when it returns. Wherever a fact is asked for, give a
    `Fact`, its id, or the start of just one id.

    Besides the errors that it lists, any call raises `InvalidInput` for an argument that cannot be
    used, and `Unavailable` if the database cannot be reached. Any call that stores something raises
    `Locked` if the scope's lock cannot be had in time, or if a lease around it has run out.
    """

    def __repr__(self) -> str:
        scope, branch = self._address
        return f"Memory(scope={scope!r}, branch={branch!r}, actor={self._actor!r})"

    @contextmanager
    @checks_keywords
    def commit(
        self,
        *,
        said_at: Time | None = None,
        step: str | None = None,
        message: str | None = None,
        source: Any = None,
        key: str | None = None,
        expect_head: int | None = None,
    ) -> Iterator[Transaction]:
        """Hold the scope's lock for a `with` block, and store the block's writes as one commit.

        Nobody else writes in between, so this is a safe read-modify-write across processes. If the
        block raises, nothing is stored.

        Yields:
            The `Transaction` to read and write with. After the block, its `result` is the receipt.

        Raises:
            Conflict: `expect_head` does not hold, or `key` was used for another request.
        """
        meta = make_commit_metadata(
            self._actor, step=step, message=message, source=source, key=key, expect_head=expect_head
        )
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

        From this commit on, the facts are as if every write had used that spelling. Reads of the
        past, and branches that have forked already, do not change. Reverting the commit undoes the
        declaration.

        Args:
            predicate: The predicate, as it is to be spelled.
            exclusive: Whether a subject has only one value of the predicate at a time.
            aliases: Other names that stand for the predicate.
            description: What the predicate means, for the chat model.

        Returns:
            The commit, with what the declaration changed.

        Raises:
            InvalidInput: This memory is not on main, or only proposes.
            Conflict: `expect_effect` does not hold, or `key` was used for another request.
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
        """List the predicates that are declared in this branch's history.

        Returns:
            The declaration in force for each predicate.
        """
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
        limit: int | None = None,
        after: Fact | str | None = None,
    ) -> list[Fact]:
        """List the facts that match, as known at `as_of`, with their status at `valid_at`.

        To page through one state while others write, give every page the same `as_of` and
        `valid_at`. A `Fact` that is given as `after` keeps its place even if it has changed or been
        erased since, while an id is looked up at `as_of`.

        Args:
            limit: The most facts to give. Default: all.
            after: To get the next page, the last fact of the page before, or its id.

        Returns:
            The matching facts, in order of subject, predicate, start of the first period, text and
            id.

        Raises:
            NotFound: `as_of` names nothing in this history, or `after` names no fact.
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
            if (as_of is None or then) and limit is None and after is None:
                found = read_at_once(session, self._address, then, moment, only)
            if found is None:
                place = self._resolver(session, warn=True).place(as_of, "as_of")
                place = place._replace(moment=moment or place.moment)
                found = read_facts(session, place, only, limit, after)
        if not found and after is None and (note := only.note_if_empty()):
            tell(note)
        return found

    def find(self, words: str, *, as_of: Point | None = None) -> Fact:
        """Find the one fact, holding or not, that contains all of `words`.

        Args:
            words: The words to look for, in any letter case.

        Returns:
            That fact.

        Raises:
            NotFound: No fact has those words.
            Ambiguous: Several facts have them. The error lists the `candidates`.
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

        Args:
            path: The file.
            dates: Whether 01/02/2024 has the day or the month first.
            encoding: The file's encoding if it is not UTF-8, such as cp1252.
            keep_unknown: Keep unknown fields as metadata, instead of refusing the file.
            progress: Called with the number of bytes read so far.

        Returns:
            How many writes, commits and events were imported.

        Raises:
            InvalidInput: The file, or a row of it, cannot be used. Nothing was stored.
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
