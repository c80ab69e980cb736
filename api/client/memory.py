"""`Memory`: one branch of one scope, as one actor reads and writes it.

The class is put together from the other modules of this package, each of which has one group of
calls. Arguments that a docstring leaves out are described in `signatures.SHARED_ARGUMENTS`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.base.times import DateOrder, Time
from ...ledger.base.tracing import Span
from ...ledger.base.validation import check_path
from ...ledger.db.borrowed import borrowed_session
from ...ledger.errors import InvalidInput
from ...ledger.model.commands import WriteName, make_commit_metadata
from ...ledger.model.results import Receipt
from ...ledger.writing.bulk.history import Imported, import_rows
from ...workers.importers.files.history import HistoryReader
from .conversations import Adding
from .custody import Keeping
from .entities import Aliasing
from .erasure import Erasing
from .git import GitSync
from .history import History
from .lineage import Tracing
from .proofs import Proving
from .reads import Reading
from .revert import Reverting
from .search import Searching
from .signatures import checks_keywords, documents_arguments
from .transaction import OF_AN_UNDO, Transaction
from .vocabulary import Declaring
from .writing import Writing


@documents_arguments
class Memory(
    Writing,
    Reading,
    Searching,
    History,
    Tracing,
    Proving,
    Reverting,
    Declaring,
    GitSync,
    Adding,
    Aliasing,
    Erasing,
    Keeping,
):
    """One branch of one scope, as one actor reads and writes it. Get one from `Ledger.scope`.

    Each write is one commit, and is durable when it returns. Wherever a fact is asked for, give a
    `Fact`, its id, or the start of just one id.

    Besides the errors that it lists, any call raises `InvalidInput` for an argument that cannot be
    used, and `Unavailable` if the database cannot be reached. Any call that stores something raises
    `Locked` if the scope's lock cannot be had in time, or if a lease around it has run out.
    """

    def __repr__(self) -> str:
        scope, branch = self._address
        run = f", run={self._recorder.run!r}" if self._recorder.run else ""
        return f"Memory(scope={scope!r}, branch={branch!r}, actor={self._actor!r}{run})"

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
        wait: bool = False,
        within: Any = None,
    ) -> Iterator[Transaction]:
        """Hold the scope's lock for a `with` block, and store the block's writes as one commit.

        Nobody else writes in between, so this is a safe read-modify-write across processes. If the
        block raises, nothing is stored.

        Args:
            within: A SQLAlchemy `Session` or `Connection`, or a psycopg connection, in a READ
                COMMITTED transaction on the ledger's database. The commit becomes part of that
                transaction, and the block is a savepoint in it. The scope's lock lasts, and the
                receipt is provisional, until that transaction ends.

        Yields:
            The `Transaction` to read and write with. After the block, its `result` is the receipt.

        Raises:
            InvalidInput: `within` is of another kind, on another database, in autocommit or at
                another isolation level, or is given together with `wait`.
            Conflict: `expect_head` does not hold, or `key` was used for another request.
        """
        if wait and within is not None:
            raise InvalidInput("wait: nothing can be embedded until the transaction has committed")
        meta = make_commit_metadata(
            self._actor, step=step, message=message, source=source, key=key, expect_head=expect_head
        )
        shared = {"source": meta.source, "message": meta.message}
        if said_at is not None:
            shared["said_at"] = self._calendar.read(said_at, "said_at")
        borrowing = nullcontext() if within is None else borrowed_session(self._database, within)
        with Span("upsert_memory", "commit", self._address.scope) as span:
            with borrowing as session, self._open_commit(meta, session) as pending:
                limits = self._authority, replace(self._recorder, within=pending.writer.session)
                yield Transaction(
                    pending, self._actor, self._calendar, shared, self._seq_of, *limits
                )
            if pending.receipt:
                span.touched([write.fact for write in pending.receipt.writes])
                self._embedded(pending.receipt, wait)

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
            done = import_rows(
                self._database, self._address, self._actor, self._runtime.types, rows
            )
        if done.head == done.commits and (notes := self._declare_standing()):
            return replace(done, head=self.head(), notes=done.notes + notes)
        return done

    def _write(self, op: WriteName, arguments: dict[str, Any]) -> Receipt:
        of_undo = {name: arguments.pop(name) for name in OF_AN_UNDO if name in arguments}
        if all(value is False for value in of_undo.values()):
            return super()._write(op, arguments)
        command, meta, wait = self._command(op, arguments)
        with Span("delete_memory", op, self._address.scope):
            return self._retract_as_undo(command, meta, wait=wait, **of_undo)
