"""The way in: a handle on one database and all its scopes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self

from ...ledger.base.display import excerpt
from ...ledger.base.scope_patterns import matching
from ...ledger.base.times import Time
from ...ledger.base.validation import check_name, check_path
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.integrity.checkpoints import Checkpoint, take_checkpoint
from ...ledger.model.results import Commit
from ...ledger.queries.selection import Selection
from ...ledger.replication.backup import Backup, Progress, take_backup
from ...ledger.replication.load import load_backup
from ...ledger.store.heads import MAIN, BranchRef, Scope, list_scopes
from ...ledger.store.leases import Lock, list_locks
from ...projections.git.inbound.pull import Pulled, clone
from ...projections.git.remote import Remote, locate
from ...projections.registry import Lag
from ...projections.search.embedding import Embedder
from ...projections.verify import Against, Audit, verify_all
from ...workers import catch_up as upkeep
from ...workers import jobs
from ...workers.extraction import jobs as extraction
from ...workers.importers.detect import recognise
from ...workers.importers.loader import StoreImport
from ...workers.replay import Replayed, replay
from ..auth.tokens import Rights, Token, create_token, list_tokens, revoke_token
from ..bootstrap.runtime import Runtime
from ..bootstrap.settings import Settings
from .memory import Memory
from .revert import Reverted, revert_across


class Ledger:
    """Safe to share between threads, and to keep across a `fork`. Get one from `Ledger.open`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._database = runtime.database

    @classmethod
    def open(
        cls,
        url: str | None = None,
        *,
        home: str | PathLike[str] | None = None,
        timezone: str | None = None,
        lock_timeout: float | None = None,
        idle_timeout: float | None = None,
        redis_url: str | None = None,
        workers: bool | None = None,
        embedder: Embedder | str | Sequence[Embedder | str] | None = None,
        reranker: str | None = None,
        extractor: str | None = None,
        types: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> Self:
        """Connect to `url`, else to `EVERWAS_URL`, else to the embedded server in `EVERWAS_HOME`.

        A `home` goes before `EVERWAS_URL`. The other arguments override the settings of the same
        name. `embedder` may be a list: the current model, then those whose indexes answer until
        its own is whole. Raises `Unavailable` if the server cannot be reached or lacks something.
        """
        settings = Settings.load(
            url=url,
            home=home,
            timezone=timezone,
            lock_timeout=lock_timeout,
            idle_timeout=idle_timeout,
            redis_url=redis_url,
            workers=workers,
            reranker=reranker,
            extractor=extractor,
            types=types,
        )
        if home is not None and url is None:
            settings = replace(settings, url=None)
        listed: Any = embedder if isinstance(embedder, list | tuple) else [embedder]
        return cls(Runtime(settings, [] if embedder is None else listed).checked())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop this process's workers and close the connections. The embedded server runs on."""
        self._runtime.close()

    def scope(self, name: str, *, actor: str | None = None, branch: str = MAIN) -> Memory:
        """The memory called `name`, written as `actor`. The first write creates it."""
        address = BranchRef(check_name(name, "scope"), check_name(branch, "branch"))
        actor = check_name(self._runtime.settings.actor if actor is None else actor, "actor")
        return Memory(self._runtime, address, actor)

    def scopes(self) -> list[Scope]:
        """Every scope that has a commit, by name."""
        with self._database.session() as session:
            return list_scopes(session)

    def clone(self, source: Remote, *, scope: str | None = None) -> Pulled:
        """Rebuild a scope from an export's folder or Git URL, with the same ids, times and hashes.

        It keeps its name unless `scope` gives another. A second clone adds only what is new.
        """
        return clone(self._database, scope, self._runtime.settings.actor, locate(source))

    def import_store(
        self,
        source: str | PathLike[str],
        *,
        scope: str | None = None,
        actor: str | None = None,
        history: str | PathLike[str] | None = None,
        table: str | None = None,
        extract: bool = False,
        encoding: str | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> StoreImport:
        """Move in another store's memories or an export of conversations, or what is new there.

        Each user or group gets a scope: under `scope`, or in place of `{}` in it. `history` and
        `table` are mem0's. With `extract`, conversations are also queued for the chat model.
        `encoding` is that of a JSON file that is not UTF-8.
        """
        if (store := recognise(source, history, table, encoding)) is None:
            raise InvalidInput(
                f"{source} is no store that everwas knows; for a history file, use import_file"
            )
        if extract and not (store.has_conversations and self._runtime.extractor.model):
            raise InvalidInput("extract: this is for conversations, and needs EVERWAS_EXTRACTOR")
        scope, actor = (name and check_name(name, "scope or actor") for name in (scope, actor))
        options = {"extract": bool(extract), "progress": progress}
        return self._runtime.loader(store, scope or None, actor, **options).load()

    def backup(self, path: str | PathLike[str], *, progress: Progress | None = None) -> Backup:
        """Write the whole ledger, as of one moment, to a new file or into a folder.

        Writers go on. `progress` is called with a scope, and how many of how many are done.
        """
        return take_backup(self._database, check_path(path), progress)

    def load(
        self,
        path: str | PathLike[str],
        *,
        scope: str | None = None,
        progress: Progress | None = None,
    ) -> Backup:
        """Bring in a backup, or one `scope` of it, all or nothing. No scope may be here already."""
        only = None if scope is None else check_name(scope, "scope")
        done = load_backup(self._database, check_path(path), only, progress)
        for name in done.scopes:
            self._runtime.wake(name, wrote=False)
        return done

    def checkpoint(self) -> Checkpoint:
        """The head of every branch and tag, to keep elsewhere and `verify` against later."""
        with self._database.session(snapshot=True) as session:
            return take_checkpoint(session)

    def verify(self, *, against: Against | None = None) -> Audit:
        """As `Memory.verify`, for every scope, and for any that only `against` still has."""
        return verify_all(self._database, self._runtime.registry.projections.values(), against)

    def locks(self, scope: str | None = None) -> list[Lock]:
        """The leases that are held now, in one scope or in all."""
        with self._database.session() as session:
            return list_locks(session, None if scope is None else check_name(scope, "scope"))

    def commits(
        self,
        scopes: str,
        *,
        by_actor: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        last: int | None = None,
    ) -> dict[str, list[Commit]]:
        """As `Memory.commits`, for each scope that has any and fits a pattern like `customer/*`."""
        found = (
            (name, self.scope(name).commits(by_actor=by_actor, since=since, until=until, last=last))
            for name in self._matching(scopes)
        )
        return {name: commits for name, commits in found if commits}

    def revert(
        self,
        scopes: str,
        point: str | None = None,
        *,
        by_actor: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        step: str | None = None,
        message: str | None = None,
        actor: str | None = None,
        key: str | None = None,
        dry_run: bool = False,
        expect_effect: Mapping[str, str] | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> Reverted:
        """Revert what matches on main in each scope that fits a pattern, with one commit in each.

        `point` is a step label. The same call again resumes it, and reverting its own `step` undoes
        it. If some scopes fail, the others are still done, and then this raises `Unfinished`.
        Under a `key`, each scope is done once at most. `expect_effect` has each scope's `effect`
        from a dry run: if any would now differ, this raises `Conflict` before it stores anything.
        """
        only = Selection.of(self._runtime.calendar, point, by_actor, since, until)
        memories = [self.scope(name, actor=actor) for name in self._matching(scopes)]
        held_to: dict[str, Any] = {"key": key, "dry_run": dry_run, "expect_effect": expect_effect}
        return revert_across(
            memories, only, step=step, message=message, progress=progress, **held_to
        )

    def create_token(self, actor: str, *, scopes: Sequence[str], rights: Rights) -> Token:
        """A token for the server, with its `secret`. From the first on, every request needs one."""
        with self._database.session() as session:
            return create_token(session, actor, scopes, rights)

    def tokens(self) -> list[Token]:
        """All that were ever made, oldest first."""
        with self._database.session() as session:
            return list_tokens(session)

    def revoke_token(self, id: str) -> Token:
        """Refuse a token from its next request on."""
        with self._database.session() as session:
            return revoke_token(session, id)

    def status(self, scope: str | None = None) -> list[Lag]:
        """How far behind each projection is, and how it has failed, in one scope or in all."""
        with self._database.session() as session:
            return self._runtime.registry.lags(session, _one_or_all(scope))

    def retry(self, scope: str | None = None) -> int:
        """Hand the jobs that have failed back to the workers, and return how many there were."""
        with self._database.session() as session:
            which = None if scope is None else check_name(scope, "scope")
            resumed = jobs.retry(session, which) + extraction.retry(session, which)
        for name in set(resumed):
            self._runtime.wake(name, wrote=False)
        return len(resumed)

    def catch_up(self, scope: str | None = None, *, progress: upkeep.Report | None = None) -> None:
        """Return when no background work is left, doing it if nobody else does.

        If the local model cannot be had, that is logged and the vectors stay behind. `progress`
        is called with a scope, a projection, and how much of how much is done.
        """
        runtime = self._runtime
        upkeep.catch_up_all(runtime.extractor, runtime.registry, _one_or_all(scope), progress)

    def replay(
        self,
        scope: str | None = None,
        *,
        projection: str | None = None,
        progress: upkeep.Report | None = None,
    ) -> Replayed:
        """Build `state`, `keywords` or `vectors`, by default all, again from the log.

        The old rows serve until the new ones are whole. After an interruption, the same call
        finishes what was left.
        """
        name = None if scope is None else check_name(scope, "scope")
        return replay(self._database, self._runtime.registry, name, projection, progress)

    def _matching(self, pattern: str, visible: Callable[[str], bool] = bool) -> list[str]:
        names = [scope.name for scope in self.scopes() if visible(scope.name)]
        if found := matching(check_name(pattern, "scopes"), names):
            return found
        raise NotFound(f"no scope fits {excerpt(pattern)}")


def _one_or_all(scope: str | None) -> list[str] | None:
    return None if scope is None else [check_name(scope, "scope")]
