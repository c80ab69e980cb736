"""What all the parts of a `Ledger` share. It imports no part of a `Memory`."""

from typing import TypeVar

from ...ledger.base.validation import check_name
from ...ledger.lineage.reads import Reader
from ...ledger.store.heads import MAIN, BranchRef, Scope, list_scopes
from ..bootstrap.runtime import Runtime
from .authority import Authority
from .base import MemoryBase
from .recording import WHOLE, Recorder
from .routing import on_replica

M = TypeVar("M", bound=MemoryBase)


class LedgerBase:
    """A database as one caller sees it, with its scopes and the way to a memory in each."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._database = runtime.database
        self._part = WHOLE
        self._authority = Authority()
        self._visible = self._authority.visible

    @on_replica
    def scopes(self) -> list[Scope]:
        """List the scopes that have a commit.

        Returns:
            The scopes, in order of name.
        """
        with self._database.session() as session:
            return list_scopes(session)

    def _memory(
        self,
        kind: type[M],
        name: str,
        actor: str | None = None,
        branch: str = MAIN,
        run: str | None = None,
    ) -> M:
        address = BranchRef(check_name(name, "scope"), check_name(branch, "branch"))
        actor = self._actor(actor)
        return kind(self._runtime, address, actor, self._authority, self._recorder(run, actor))

    def _recorder(self, run: str | None, actor: str | None) -> Recorder:
        if run is None:
            return Recorder(self._database)
        reader = Reader(check_name(run, "run"), self._actor(actor), self._authority.may_write)
        return Recorder(self._database, reader, self._part)

    def _actor(self, given: str | None) -> str:
        return check_name(self._runtime.settings.actor if given is None else given, "actor")
