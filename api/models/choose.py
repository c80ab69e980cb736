"""From the names in the settings to models."""

from collections.abc import Sequence
from functools import partial

from ...ledger.errors import InvalidInput
from ...ledger.values import excerpt
from ...projections.search.embedding import Embedder
from ...projections.search.query import Reranker
from ..settings import Settings
from .hosted import Service
from .local import cross_encode, local_embedding

_LOCAL_EMBEDDING = "Xenova/all-MiniLM-L6-v2"
_LOCAL_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


class Models:
    """The first of `embedders` is the current one, and any others made the indexes before it."""

    def __init__(self, settings: Settings, embedders: Sequence[Embedder | str]) -> None:
        self._folder = settings.cache / "models"
        self._openai = Service(settings.openai_url, settings.openai_key, settings.model_timeout)
        self.chat = self._openai.chat
        self._cohere = Service(settings.cohere_url, settings.cohere_key, settings.model_timeout)
        given = [self._embedder(each) for each in embedders or [settings.embedder]]
        self.embedder = given[0]
        self._given = {embedder.name: embedder for embedder in given if embedder}
        self.default_reranker = self.reranker(settings.reranker or "none")

    def earlier(self, name: str) -> Embedder | None:
        """The model of an older index. A query never goes to a server that only the index names."""
        if name in self._given:
            return self._given[name]
        if name.startswith("local:"):
            return self._embedder(name)
        suffix = f" at {self._openai.place}"
        hosted = name.startswith("openai:") and name.endswith(suffix)
        return self._embedder(name.removesuffix(suffix)) if hosted else None

    def reranker(self, given: Reranker | str) -> Reranker | None:
        if callable(given):
            return given
        match str(given).partition(":"):
            case "none", "", "":
                return None
            case "local", _, model:
                return partial(cross_encode, model or _LOCAL_RERANKER, self._folder)
            case "cohere", _, model if model:
                return partial(self._cohere.rerank, model)
            case "chat", _, model if model:
                return partial(self._openai.rerank_by_chat, model)
        raise InvalidInput(
            f"reranker: {excerpt(given)} is not local[:MODEL], cohere:MODEL, chat:MODEL or none"
        )

    def _embedder(self, given: Embedder | str) -> Embedder | None:
        if isinstance(given, Embedder):
            return given
        match str(given).partition(":"):
            case "none", "", "":
                return None
            case "local", _, model:
                name = model or _LOCAL_EMBEDDING
                mine = partial(local_embedding, name, self._folder)
                return Embedder(f"local:{name}", lambda texts: mine()(texts), lambda: mine().load())
            case "openai", _, model if model:
                embed = partial(self._openai.embed, model)
                return Embedder(f"openai:{model} at {self._openai.place}", embed)
        raise InvalidInput(
            f"embedder: {excerpt(given)} is not local, local:MODEL, openai:MODEL, none, "
            "or an Embedder(name, function)"
        )
