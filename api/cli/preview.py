"""`--target`: looks into another store, by importing it into a temporary embedded server."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from ...ledger.base.display import excerpt
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.model.rendering import count
from ...ledger.store.heads import MAIN
from ..bootstrap.embedded.server import EmbeddedServer
from ..bootstrap.runtime import Runtime
from ..bootstrap.settings import Settings
from ..client.internals import memory_of, scope_exists
from ..client.ledger_base import LedgerBase
from . import options as o
from .render.terminal import complain

if TYPE_CHECKING:
    from ...workers.importers.model import Store
    from ..client.ledger import Ledger

Target = Annotated[
    str | None,
    o.text_option(
        metavar="STORE", about="Look at a mem0 or Graphiti store instead, changing nothing."
    ),
]


@contextmanager
def opened(target: str | None, history: str | None) -> Iterator[LedgerBase]:
    """Open a temporary ledger with the contents of `target`, or with no target, the real one."""
    if target is None:
        if history is not None:
            raise InvalidInput("--history goes with --target")
        with o.opened_as(LedgerBase) as ledger:
            yield ledger
        return
    with throwaway(target, history) as (ledger, _):
        yield ledger


@contextmanager
def throwaway(target: str, history: str | None) -> Iterator[tuple["Ledger", "Store"]]:
    """Import a store into a temporary ledger, which is stopped and deleted after the block."""
    import tempfile

    from ...workers.importers.detect import recognise
    from ..client.ledger import Ledger

    if (store := recognise(target, history)) is None:
        raise InvalidInput(f"--target: {target} is no store that everwas knows")
    own = {"workers": False, "embedder": "none", "leases": []}
    own |= dict.fromkeys(("url", "read_url", "redis_url"))
    with tempfile.TemporaryDirectory(prefix="everwas-") as home:
        settings = replace(Settings.load(home=home), **own)
        try:
            with closing(Runtime(settings).checked()) as runtime:
                scope = None if store.has_owners else store.name
                report = runtime.loader(store, scope, None, throwaway=True).load()
                skipped = [
                    f"{count(len(report.skipped), 'record')} cannot be shown; `import` says why"
                ]
                for note in [
                    *store.cannot_tell,
                    *report.notes,
                    *(skipped if report.skipped else ()),
                ]:
                    complain(f"note: {note}")
                yield Ledger(runtime), store
        finally:
            EmbeddedServer(settings).stop()


@contextmanager
def reading(
    kind: type[o.M], scope: str | None, branch: str, target: str | None, history: str | None
) -> Iterator[o.M]:
    """Open the memory to read, in `target` if one is given, and otherwise in the ledger."""
    if target is None and history is None:
        with o.reading(kind, scope, branch) as memory:
            yield memory
        return
    if branch != MAIN:
        raise InvalidInput("--target has no branches")
    with opened(target, history) as ledger:
        name = o.only_scope(ledger) if scope is None else scope
        if not scope_exists(memory := memory_of(ledger, kind, name)):
            raise NotFound(
                f"that store has no user or group {excerpt(name)}; `scopes --target` lists them"
            )
        yield memory
