"""All that a `Ledger` and its memories share, wired together from the settings."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, Self, TypeVar

from ...ledger.db.pool import Database
from ...ledger.model.fact_types import read_types
from ...ledger.writing.single_writes import SingleWrites
from ...projections.registry import Registry
from ...projections.search.embedding import Embedder
from ...projections.search.keywords import Keywords
from ...projections.search.searcher import Searcher
from ...workers.backup_schedule import Schedule
from ...workers.extraction.extractor import Extractor
from ...workers.importers.loader import Loader
from ...workers.importers.model import Store
from ...workers.notifier import Notifier
from .connect import ReplicaTarget, Target
from .models import Models
from .settings import Settings

R = TypeVar("R")


class Runtime:
    """The database, models, projections and workers of one `Ledger`.

    Making a `Runtime` touches neither the database nor a model.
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
        self.single_writes = SingleWrites(self.database, self.types)
        keywords = Keywords(settings.language)
        self.registry = Registry(keywords, self.models.embedder, settings.job_attempts)
        self.searcher = Searcher(
            keywords, self.calendar, self.types, self.registry.vectors, self.models.earlier
        )
        self.extractor = Extractor(
            *(self.database, self.models.chat, settings.extractor, settings.extract_chars),
            *(self.calendar, self.types, keywords, self.searcher),
        )
        every, kept = timedelta(hours=settings.backup_hours), settings.backups_kept
        self.backups = settings.backup_dir and Schedule(settings.backup_dir, every, kept)
        self._notifier = Notifier(self.extractor, self.registry, settings.redis_url)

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

    def loader(self, store: Store, scope: str | None, actor: str | None, **options: Any) -> Loader:
        """Return a loader that imports `store` into this ledger."""
        shared = self.database, self.calendar, self.types, self.extractor.model
        return Loader(*shared, store, scope, actor, **options)

    def wake(self, scope: str, *, wrote: bool = True) -> None:
        """Tell the workers, if there are any, that `scope` may have work for them."""
        if self.settings.redis_url or self.settings.workers:
            self._notifier.wake(scope, wrote=wrote)

    def close(self) -> None:
        """Stop the background work, and close the connections."""
        self._notifier.close()
        if self.replica:
            self.replica.close()
        self.database.close()
