"""mem0's configuration as the ledger's settings. A key that cannot be honoured gets a warning."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ....ledger.base.display import excerpt
from ....ledger.base.read_notes import tell
from ....ledger.errors import InvalidInput
from ....projections.search.embedding import Embedder
from ...bootstrap.runtime import Runtime
from ...bootstrap.settings import Settings
from ...client.ledger import Ledger

# The providers with OpenAI's protocol: the key that has their URL, and its default.
_SERVERS = {
    "openai": ("openai_base_url", None),
    "openai_structured": ("openai_base_url", None),
    "ollama": ("ollama_base_url", "http://localhost:11434"),
    "lmstudio": ("lmstudio_base_url", "http://localhost:1234/v1"),
    "vllm": ("vllm_base_url", "http://localhost:8000/v1"),
}
_INSTEAD = {
    "vector_store": "memories are kept in EVERWAS_URL, or else in the embedded Postgres; "
    "`everwas import` moves in those that the store has",
    "history_db_path": "the ledger keeps history; give that file to `everwas import --history`",
}


def read_config(config: Any) -> dict[str, Any]:
    """Return a copy of a dict, or what has been set in one of mem0's `MemoryConfig` objects."""
    if dump := getattr(config, "model_dump", None):
        config = dump(exclude_unset=True)
    if not isinstance(config, Mapping | None):
        raise InvalidInput(f"config: expected a dict, got {type(config).__name__}")
    return {key: value for key, value in (config or {}).items() if value is not None}


def open_ledger(config: dict[str, Any]) -> Ledger:
    """Open a ledger with the models that `config` names, and take those sections out of it."""
    given: dict[str, Any] = {}
    embedders: list[Embedder | str] = []
    for name in [name for name in ("llm", "embedder", "reranker") if name in config]:
        section = read_config(config.pop(name))
        provider = section.pop("provider", "cohere" if name == "reranker" else "openai")
        options = read_config(section.pop("config", None))
        if name == "embedder" and provider == "langchain":
            embedders.append(_from_langchain(options.pop("model", None)))
        elif found := _READERS[name](provider, options):
            given |= found
        else:
            why = f"there is no {name} for {excerpt(provider)} with these options"
            tell(f"config: {name} is not used, as {why}; the ledger's own setting stays")
            continue
        warn_of_unused({f"{name}.config.{key}": value for key, value in options.items()} | section)
    settings = Settings.load(**given)
    # A key from the environment is for the environment's server, and not for one named here.
    if "openai_url" in given and "embedder_url" not in given:
        before = Settings.load()
        key = before.embedder_key or (None if before.embedder_url else before.openai_key)
        url = before.embedder_url or before.openai_url
        settings = replace(settings, embedder_url=url, embedder_key=given.get("embedder_key", key))
    for server in ("openai", "embedder"):
        if f"{server}_url" in given and f"{server}_key" not in given:
            settings = replace(settings, **{f"{server}_key": None})
    return Ledger(Runtime(settings, embedders).checked())


def warn_of_unused(config: Mapping[str, Any]) -> None:
    """Name each key that is left. Values are not shown, since they may be secrets."""
    for key in config:
        if (key, config[key]) != ("version", "v1.1"):
            tell(
                f"config: {key} is not used; {_INSTEAD.get(key, 'nothing here corresponds to it')}"
            )


def _server(provider: str, options: dict[str, Any], setting: str) -> dict[str, Any]:
    """The URL and key of a server. OpenAI's key is not sent to another that the settings name."""
    url_key, default = _SERVERS[provider]
    if url := options.pop(url_key, default):
        url = f"{str(url).rstrip('/')}/v1" if provider == "ollama" else url
    else:
        settings = Settings.load()
        if (getattr(settings, f"{setting}_url") or settings.openai_url) != Settings.openai_url:
            return {}
    found = {f"{setting}_url": url, f"{setting}_key": options.pop("api_key", None)}
    return {name: value for name, value in found.items() if value}


def _chat_model(provider: str, options: dict[str, Any]) -> dict[str, Any] | None:
    if provider not in _SERVERS or "model" not in options:
        return None
    return {"extractor": options.pop("model")} | _server(provider, options, "openai")


def _embedder(provider: str, options: dict[str, Any]) -> dict[str, Any] | None:
    if provider in ("huggingface", "fastembed") and "model" in options:
        return {"embedder": f"local:{options.pop('model')}"}
    default = "text-embedding-3-small" if provider == "openai" else None
    if provider not in _SERVERS or not (model := options.pop("model", default)):
        return None
    return {"embedder": f"openai:{model}"} | _server(provider, options, "embedder")


def _reranker(provider: str, options: dict[str, Any]) -> dict[str, Any] | None:
    if provider in ("huggingface", "sentence_transformer"):
        return {"reranker": f"local:{options.pop('model', '')}"}
    if provider != "cohere":
        return None
    model = options.pop("model", "rerank-v3.5")
    return {"reranker": f"cohere:{model}", "cohere_key": options.pop("api_key", None)}


def _from_langchain(model: Any) -> Embedder:
    if not (hasattr(model, "embed_documents") and hasattr(model, "embed_query")):
        raise InvalidInput("config: embedder.config.model must be one of LangChain's Embeddings")
    which = getattr(model, "model", None) or getattr(model, "model_name", None)
    name = f"langchain:{type(model).__name__}" + (f" {which}" if isinstance(which, str) else "")
    return Embedder(
        name, model.embed_documents, embed_query=lambda texts: map(model.embed_query, texts)
    )


_READERS = {"llm": _chat_model, "embedder": _embedder, "reranker": _reranker}
