"""All that a `Ledger` and its memories share, wired together from the settings."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ...ledger.base.fork_safety import late_import
from ...ledger.db.pool import Database
from ...ledger.model.fact_types import read_types
from ...projections.search.embedding import Embedder
from .connect import ReplicaTarget, Target
from .models import Models
from .settings import Settings

if TYPE_CHECKING:
    from ...ledger.writing.single_writes import SingleWrites
    from ...projections.registry import Registry
    from ...projections.search.searcher import Searcher
    from ...workers.backup_schedule import Schedule
    from ...workers.extraction.extractor import Extractor
    from ...workers.importers.loader import Loader
    from ...workers.importers.model import Store
    from ...workers.notifier import Notifier

R = TypeVar("R")


class Runtime:
    """The database, models, projections and workers of one `Ledger`.

    Making a `Runtime` touches neither the database nor a model. Most parts are made on first use,
    so that a command imports only its own. `Ledger` has their modules imported in advance, apart
    from those under `late_import`.
    """

    def __init__(self, settings: Settings, embedders: Sequence[Embedder | str] = ()) -> None:
        self.settings = settings
        self.calendar = settings.calendar
        self.types = read_types(settings.types)
        self.models = Models(settings, embedders)
        self.target = Target(settings)
        self.database = self.target.database()
        self.database.leases = settings.leases
        self.database.changed = self.wake
        standby = ReplicaTarget(settings) if settings.read_url else None
        self.replica = standby and standby.replica_of(self.database)
        self._notifier = self._make_notifier() if settings.redis_url or settings.workers else None

    @cached_property
    def single_writes(self) -> "SingleWrites":
        from ...ledger.writing.single_writes import SingleWrites

        return SingleWrites(self.database, self.types)

    @cached_property
    def registry(self) -> "Registry":
        from ...projections.registry import Registry
        from ...projections.search.keywords import Keywords

        keywords = Keywords(self.settings.language)
        return Registry(keywords, self.models.embedder, self.settings.job_attempts)

    @cached_property
    def searcher(self) -> "Searcher":
        from ...projections.search.searcher import Searcher

        keywords, vectors = self.registry.keywords, self.registry.vectors
        return Searcher(keywords, self.calendar, self.types, vectors, self.models.earlier)

    @cached_property
    def extractor(self) -> "Extractor":
        from ...workers.extraction.extractor import Extractor

        return Extractor(
            *(
                self.database,
                self.models.chat,
                self.settings.extractor,
                self.settings.extract_chars,
            ),
            *(self.calendar, self.types, self.registry.keywords, self.searcher),
        )

    @cached_property
    def backups(self) -> "Schedule | None":
        with late_import():
            from ...workers.backup_schedule import Schedule

        folder, every = self.settings.backup_dir, timedelta(hours=self.settings.backup_hours)
        return folder and Schedule(folder, every, self.settings.backups_kept)

    def _make_notifier(self) -> "Notifier":
        with late_import():
            from ...workers.notifier import Notifier

        return Notifier(self.extractor, self.registry, self.settings.redis_url)

    def checked(self) -> Self:
        """Return this runtime, or close it and raise if the server or its schema is unfit."""
        try:
            self.target.inspect(self.database).require()
            if self.replica:
                self.replica.introduce()
        except BaseException:
            self.close()
            raise
        return self

    def read(self, read: Callable[[Database], R]) -> R:
        """Call `read` with the replica, and with the primary if there is none that can answer."""
        return self.replica.answer(read) if self.replica else read(self.database)

    def loader(
        self, store: "Store", scope: str | None, actor: str | None, **options: Any
    ) -> "Loader":
        """Return a loader that imports `store` into this ledger."""
        from ...workers.importers.loader import Loader

        shared = self.database, self.calendar, self.types, self.extractor.model
        return Loader(*shared, store, scope, actor, **options)

    def wake(self, scope: str, *, wrote: bool = True) -> None:
        """Tell the workers, if there are any, that `scope` may have work for them."""
        if self._notifier:
            self._notifier.wake(scope, wrote=wrote)

    def close(self) -> None:
        """Stop the background work, and close the connections."""
        if self._notifier:
            self._notifier.close()
        if self.replica:
            self.replica.close()
        self.database.close()
