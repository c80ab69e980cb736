"""`Ledger`: the entry point of the Python interface, a handle on one database and its scopes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self

from ...ledger.base.display import excerpt
from ...ledger.base.scope_patterns import matching
from ...ledger.base.times import Time
from ...ledger.base.validation import check_name, check_path
from ...ledger.db.freshness import see_all_writes
from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.integrity.checkpoints import Checkpoint, take_checkpoint
from ...ledger.lineage.graph import Level
from ...ledger.model.results import Commit
from ...ledger.queries.selection import Selection
from ...ledger.replication.backup import Backup, Progress, take_backup
from ...ledger.replication.load import load_backup
from ...ledger.store.leases import Lock, list_locks
from ...projections.git.inbound.pull import Pulled, clone
from ...projections.git.remote import Remote, locate
from ...projections.registry import Lag
from ...projections.search.embedding import Embedder
from ...projections.verify import Against, Audit, verify_all
from ...workers import catch_up as upkeep
from ...workers import jobs, retention
from ...workers.extraction import jobs as extraction
from ...workers.importers.detect import recognise
from ...workers.importers.loader import StoreImport
from ...workers.replay import Replayed, replay
from ..auth.tokens import Rights, Token, create_token, list_tokens, revoke_token
from ..bootstrap.runtime import Runtime
from ..bootstrap.settings import Settings
from .custody import with_custody
from .erasure_across import ErasingAcross, apply_to_loaded, read_erasures
from .recorded_reads import TracingAcross
from .revert import revert_across
from .scope_names import NamingScopes
from .signatures import documents_arguments
from .undo import Reverted


@documents_arguments
class Ledger(NamingScopes, ErasingAcross, TracingAcross):
    """One database and all its scopes. Get one from `Ledger.open`.

    A ledger is safe to share between threads, and to keep across a `fork`. Besides the errors that
    it lists, any call raises `InvalidInput` for an argument that cannot be used, and `Unavailable`
    if the database cannot be reached.
    """

    @classmethod
    def open(
        cls,
        url: str | None = None,
        *,
        read_url: str | None = None,
        read_lag: float | None = None,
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
        """Connect to a ledger. An argument that is left out is read from its EVERWAS_ setting.

        Args:
            url: The Postgres URL. Default: EVERWAS_URL, or else the embedded server.
            read_url: The URL of a streaming replica, which answers the reads that it can.
            read_lag: For how many seconds a read on the replica may miss another process's write.
            home: The folder of the embedded server. If given, it goes before EVERWAS_URL.
            timezone: The zone in which to read times that name none.
            lock_timeout: How many seconds to wait for a lock.
            idle_timeout: How many seconds an open commit may stay idle.
            redis_url: The Redis through which workers are woken.
            workers: Whether this process does background work itself.
            embedder: The embedding model. In a list, the first is the current model, and the
                indexes of the others answer until its own is complete.
            reranker: The model that reorders search hits.
            extractor: The chat model that draws facts from conversations.
            types: The `lifetime` and `half_life` of types of memory, by type.

        Returns:
            The ledger. Close it, or use it in a `with` block.

        Raises:
            InvalidInput: A setting cannot be used.
            Unavailable: The server cannot be reached, or lacks something that everwas needs.
        """
        settings = Settings.load(
            url=url,
            read_url=read_url,
            read_lag=read_lag,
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
            settings = replace(settings, url=None, read_url=read_url and settings.read_url)
        listed: Any = embedder if isinstance(embedder, list | tuple) else [embedder]
        return cls(Runtime(settings, [] if embedder is None else listed).checked())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop this process's workers and close the connections. The embedded server runs on."""
        self._runtime.close()

    def clone(self, source: Remote, *, scope: str | None = None) -> Pulled:
        """Rebuild a scope from an export, with the same ids, times and hashes.

        A second clone adds only what is new.

        Args:
            source: An export's folder, or a Git URL.
            scope: The scope's name here. Default: its name in the export.

        Returns:
            What was taken in.

        Raises:
            InvalidInput: The source is not a sound export.
            Conflict: The scope exists here with another history.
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
        """Move in another store's memories, or an export of conversations.

        The store is only read. Importing it again adds only what is new.

        Args:
            source: The store's file, folder or URL.
            scope: Each user or group gets a scope under this name, or in place of `{}` in it.
            actor: Who writes the imported commits.
            history: mem0's history database.
            table: The table of mem0 or of LangGraph's store, in Postgres.
            extract: Also queue conversations for the chat model.
            encoding: The encoding of a JSON file that is not UTF-8.
            progress: Called with the number of records read so far.

        Returns:
            What was imported, skipped and inferred.

        Raises:
            InvalidInput: The source is no store that everwas knows, or `extract` is set with no
                conversations or no chat model.
        """
        if (store := recognise(source, history, table, encoding)) is None:
            raise InvalidInput(
                f"{source} is no store that everwas knows; for a history file, use import_file"
            )
        if extract and not (store.has_conversations and self._runtime.extractor.model):
            raise InvalidInput("extract: this is for conversations, and needs EVERWAS_EXTRACTOR")
        scope, actor = (name and check_name(name, "scope or actor") for name in (scope, actor))
        options = {"extract": bool(extract), "progress": progress}
        report = self._runtime.loader(store, scope or None, actor, **options).load()
        if self.declarations():
            declared = (self.scope(name)._declare_standing() for name in report.scopes)
            report.notes += list(dict.fromkeys(note for notes in declared for note in notes))[:20]
        return report

    def backup(self, path: str | PathLike[str], *, progress: Progress | None = None) -> Backup:
        """Write the whole ledger, as of one moment, to a file. Writers go on meanwhile.

        Args:
            path: A new file, or a folder to put one in.
            progress: Called with a scope, and how many of how many are done.

        Returns:
            Where the backup is, and what it holds.

        Raises:
            Conflict: The file exists.
            Unfinished: The file is written, but a scope in it is damaged and will not load.
        """
        return take_backup(self._database, check_path(path), progress)

    def load(
        self,
        path: str | PathLike[str],
        *,
        scope: str | None = None,
        erasures_from: Remote | None = None,
        progress: Progress | None = None,
    ) -> Backup:
        """Bring in a backup, all or nothing, with the same ids, times and hashes.

        Args:
            path: The backup's file.
            scope: Only this scope. Default: all.
            erasures_from: A later copy, as for `apply_erasures`. What that has erased is gone
                before anything can be read here.
            progress: Called with a scope, and how many of how many are done.

        Returns:
            What was loaded.

        Raises:
            InvalidInput: The file is not a backup, or is damaged.
            NotFound: The backup does not have `scope`.
            Conflict: A scope of the backup exists here already, or has a hold that forbids a later
                erasure.
        """
        only = None if scope is None else check_name(scope, "scope")
        later = None if erasures_from is None else read_erasures(erasures_from)

        def finish(session: Session, loaded: Backup) -> None:
            if later is not None:
                apply_to_loaded(session, loaded, later, self._actor(None))

        done = load_backup(self._database, check_path(path), only, progress, finish)
        for name in done.scopes:
            self._runtime.wake(name, wrote=False)
        return done

    def checkpoint(self) -> Checkpoint:
        """Record the head of every branch and tag.

        Returns:
            A checkpoint, to keep elsewhere and to `verify` against later.
        """
        with self._database.session(snapshot=True) as session:
            return take_checkpoint(session)

    def verify(
        self,
        *,
        against: Against | None = None,
        verifier: str | PathLike[str] | None = None,
        allow_drops: bool = False,
    ) -> Audit:
        """Verify every scope as `Memory.verify` does, and report any that only `against` has.

        Returns:
            The verification of each scope. A fault raises no error.

        Raises:
            InvalidInput: `against` cannot be read.
        """
        projections = self._runtime.registry.projections.values()
        return verify_all(self._database, projections, against, verifier, bool(allow_drops))

    def locks(self, scope: str | None = None) -> list[Lock]:
        """List the leases that are held now.

        Args:
            scope: Only this scope. Default: all.

        Returns:
            Each lock, with its holder and when it runs out.
        """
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
        limit: int | None = None,
    ) -> dict[str, list[Commit]]:
        """List commits as `Memory.commits` does, in each scope that fits a pattern.

        Args:
            limit: Only this many of each scope's oldest commits.

        Returns:
            The commits by scope, without the scopes in which none matches.

        Raises:
            NotFound: No scope fits the pattern.
        """
        window: dict[str, Any] = {"since": since, "until": until, "last": last, "limit": limit}
        names = self._matching(scopes)
        found = ((name, self.scope(name).commits(by_actor=by_actor, **window)) for name in names)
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
        wait: bool = False,
        progress: Callable[[str], object] | None = None,
        cascade: Level | None = None,
    ) -> Reverted:
        """Revert what matches on main in each scope that fits a pattern, with one commit in each.

        The same call again resumes an unfinished revert, and reverting its `step` undoes it.

        Args:
            point: The step label of the commits to undo.
            step: The label of the new commits. Default: one made from the selection.
            key: An idempotency key, under which each scope is done once at most.
            expect_effect: Each scope's effect from a dry run. If any would now differ, nothing is
                stored.
            progress: Called with each scope's name once that scope is done.

        Returns:
            The outcome in each scope.

        Raises:
            NotFound: No scope fits, or no commit matches in any.
            Conflict: `expect_effect` does not hold.
            Unfinished: Some scopes failed. The others are done, and the error's `report` says
                which.
        """
        only = Selection.of(self._runtime.calendar, point, by_actor, since, until)
        memories = [self.scope(name, actor=actor) for name in self._matching(scopes)]
        return revert_across(
            memories,
            only,
            step=step,
            message=message,
            key=key,
            dry_run=dry_run,
            expect_effect=expect_effect,
            wait=wait,
            progress=progress,
            cascade=cascade,
        )

    def create_token(self, actor: str, *, scopes: Sequence[str], rights: Rights) -> Token:
        """Make a token for the server. Once there is a token, every request needs one.

        Args:
            actor: Who the token's holder writes as.
            scopes: The names or patterns of the scopes that the token reaches.
            rights: What its holder may do. Each right includes those before it.

        Returns:
            The token with its `secret`, which cannot be read again.

        Raises:
            InvalidInput: `scopes` is not a list of names, or `rights` is unknown.
        """
        with self._database.session() as session:
            return create_token(session, actor, scopes, rights)

    def tokens(self) -> list[Token]:
        """List all the tokens that were ever made.

        Returns:
            The tokens, oldest first, without their secrets.
        """
        with self._database.session() as session:
            return list_tokens(session)

    def revoke_token(self, id: str) -> Token:
        """Refuse a token from its next request on.

        Args:
            id: The token's id.

        Returns:
            The revoked token.

        Raises:
            NotFound: There is no such token.
        """
        with self._database.session() as session:
            return revoke_token(session, id)

    def status(self, scope: str | None = None) -> list[Lag]:
        """Tell how far behind each projection is, and how it has failed.

        Args:
            scope: Only this scope. Default: all.

        Returns:
            The lag of each projection, with its scope's holds and retention policy.
        """
        with self._database.session() as session:
            return with_custody(session, self._runtime.registry.lags(session, _one_or_all(scope)))

    def retry(self, scope: str | None = None) -> int:
        """Hand the jobs that have failed back to the workers.

        Args:
            scope: Only this scope. Default: all.

        Returns:
            How many jobs were handed back.
        """
        with self._database.session() as session:
            which = None if scope is None else check_name(scope, "scope")
            resumed = jobs.retry(session, which) + extraction.retry(session, which)
        for name in set(resumed):
            self._runtime.wake(name, wrote=False)
        return len(resumed)

    def catch_up(self, scope: str | None = None, *, progress: upkeep.Report | None = None) -> None:
        """Wait until no background work is left, and do that work if nobody else does.

        That includes erasing what a retention policy no longer keeps, if this login may erase.
        If the local model cannot be had, that is logged and the vectors stay behind.

        Args:
            scope: Only this scope. Default: all.
            progress: Called with a scope, a projection, and how much of how much is done.

        Raises:
            Unavailable: Some work fails, for example because a hosted model is out of reach.
        """
        runtime = self._runtime
        retention.apply_now(self._database, _one_or_all(scope))
        upkeep.catch_up_all(runtime.extractor, runtime.registry, _one_or_all(scope), progress)

    def replay(
        self,
        scope: str | None = None,
        *,
        projection: str | None = None,
        progress: upkeep.Report | None = None,
    ) -> Replayed:
        """Build projections again from the log.

        The old rows serve until the new ones are complete. After an interruption, the same call
        finishes what was left.

        Args:
            scope: Only this scope. Default: all.
            projection: Only state, keywords or vectors. Default: all.
            progress: Called with a scope, a projection, and how much of how much is done.

        Returns:
            How much was replayed.

        Raises:
            InvalidInput: There is no such projection.
            NotFound: There is no such scope.
        """
        name = None if scope is None else check_name(scope, "scope")
        return replay(self._database, self._runtime.registry, name, projection, progress)

    def _matching(self, pattern: str) -> list[str]:
        see_all_writes()
        names = [scope.name for scope in self.scopes() if self._visible(scope.name)]
        if found := matching(check_name(pattern, "scopes"), names):
            return found
        raise NotFound(f"no scope fits {excerpt(pattern)}")


def _one_or_all(scope: str | None) -> list[str] | None:
    return None if scope is None else [check_name(scope, "scope")]
