"""From the names in the settings to models."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from ...ledger.base.display import excerpt
from ...ledger.errors import InvalidInput
from ...projections.search.embedding import Embedder, Reranker
from ...workers.models.hosted import Service
from ...workers.models.local import cross_encode, local_embedding
from .settings import Settings

_LOCAL_EMBEDDING = "Xenova/all-MiniLM-L6-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_LOCAL_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_SECONDS_A_SEARCH_WAITS = 5  # For the newest texts, which it can do without.
_OPENAI_URL = re.compile(r"https://([a-z]+\.)?api\.openai\.com(:443)?(/|$)", re.I | re.ASCII)


class Models:
    """The chat model, embedders and rerankers that the settings name.

    The first of `embedders` is the current one. Any others are those of earlier indexes.
    """

    def __init__(self, settings: Settings, embedders: Sequence[Embedder | str]) -> None:
        self._folder = settings.cache / "models"
        self._openai, self._embeddings = chat_service(settings), embedding_service(settings)
        self.chat = self._openai.chat
        self._cohere = Service(
            settings.cohere_url, settings.cohere_key, settings.model_timeout, "EVERWAS_COHERE_KEY"
        )
        given = [self._embedder(each) for each in embedders or [settings.embedder]]
        self.embedder = given[0]
        self._given = {embedder.name: embedder for embedder in given if embedder}
        self.default_reranker = self.reranker(settings.reranker or "none")

    def earlier(self, name: str) -> Embedder | None:
        """Return the embedder of an older index, or None if it is not available.

        A query is never sent to a server that only the index names, and the settings do not.
        """
        if name in self._given:
            return self._given[name]
        if name.startswith("local:"):
            return self._embedder(name)
        for service in (self._embeddings, self._openai):
            if name.startswith("openai:") and name.endswith(suffix := f" at {service.place}"):
                return _hosted(service, name.removeprefix("openai:").removesuffix(suffix))
        return None

    def reranker(self, given: Reranker | str) -> Reranker | None:
        """Return the reranker that `given` names or is, or None for "none"."""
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
            case ("multilingual", "", "") | ("local", _, "multilingual"):
                return self._embedder(f"local:{_MULTILINGUAL}")
            case "local", _, model:
                name = model or _LOCAL_EMBEDDING
                mine = partial(local_embedding, name, self._folder)
                return Embedder(f"local:{name}", lambda texts: mine()(texts), lambda: mine().load())
            case "openai", _, model if model:
                return _hosted(self._embeddings, model)
        raise InvalidInput(
            f"embedder: {excerpt(given)} is not local, multilingual, local:MODEL, openai:MODEL, "
            "none, or an Embedder(name, function)"
        )


def chat_service(settings: Settings) -> Service:
    """Return the OpenAI-compatible server for extraction and `chat:` rerankers."""
    return _service(settings, settings.openai_url, settings.openai_key, "EVERWAS_OPENAI_KEY")


def embedding_service(settings: Settings) -> Service:
    """Return the server for `openai:` embedders.

    With no key of its own, it gets the chat server's key only if it is on the same host.
    """
    url, key = settings.embedder_url or settings.openai_url, settings.embedder_key
    if key is None and urlsplit(url)[:2] == urlsplit(settings.openai_url)[:2]:
        return _service(settings, url, settings.openai_key, "EVERWAS_OPENAI_KEY")
    return _service(settings, url, key, "EVERWAS_EMBEDDER_KEY")


def _service(settings: Settings, url: str, key: str | None, key_setting: str) -> Service:
    """Make a `Service`. With no key, it gets `OPENAI_API_KEY` only if the server is OpenAI's."""
    # Beside another provider's OPENAI_BASE_URL, the variable holds that provider's key.
    meant_for = os.environ.get("OPENAI_BASE_URL") or url
    if not key and _OPENAI_URL.match(url) and _OPENAI_URL.match(meant_for):
        key = os.environ.get("OPENAI_API_KEY", "").strip() or None
        key_setting = "OPENAI_API_KEY" if key else f"{key_setting} or OPENAI_API_KEY"
    return Service(url, key, settings.model_timeout, key_setting)


def _hosted(service: Service, model: str) -> Embedder:
    embed = partial(service.embed, model)
    name = f"openai:{model} at {service.place}"
    hasty = replace(service, timeout=min(service.timeout, _SECONDS_A_SEARCH_WAITS))
    at_once = partial(hasty.embed, model, patient=False)
    return Embedder(name, embed, embed_query=partial(embed, patient=False), embed_at_once=at_once)
