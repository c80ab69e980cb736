"""everwas: the memory of a team of AI agents, kept as a ledger in Postgres.

What this module exports is the public interface, and `api/client/public.py` lists it. The modules
under this one may change.

The names are imported on first use. Python runs this file before any other module of everwas, so
slow imports here would come before the `everwas` program is ready to handle Ctrl-C.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

# A checkout has `everwas.mem0` and `everwas.anthropic` in this folder, since at its root they would
# shadow the real packages for any program that runs there. A wheel has them in their usual place.
__path__.append(str(Path(__file__).with_name("dropin")))

if TYPE_CHECKING:
    from .api.client.public import *  # noqa: F403
    from .api.integrations.langgraph import LangGraphStore as LangGraphStore
else:

    def __getattr__(name: str) -> Any:
        if name == "LangGraphStore":
            return _langgraph_store()
        public = import_module(".api.client.public", __name__)
        globals().update({each: getattr(public, each) for each in [*public.__all__, "__all__"]})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()})


def _langgraph_store() -> Any:
    """`LangGraphStore` needs an extra, so it is imported only when it is asked for by name."""
    try:
        from .api.integrations.langgraph import LangGraphStore
    except ModuleNotFoundError as error:
        raise ImportError("LangGraphStore needs: pip install 'everwas[langgraph]'") from error
    return LangGraphStore
