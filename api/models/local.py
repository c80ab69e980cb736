"""Models that run in this process. Each is loaded, and if need be downloaded, at its first use."""

import logging
import os
import threading
import time
from functools import cache
from pathlib import Path
from typing import Any

from ...ledger.errors import Unavailable
from ...ledger.values import excerpt
from ...projections.search.embedding import NoModel
from ...workers.forking import no_fork

_FILES = ["onnx/model.onnx", "config.json", "tokenizer*.json", "special_tokens_map.json"]
_TEXT_CHARS = 1_000  # About the 256 tokens on which the default model was trained.
_RETRY_SECONDS = 60

log = logging.getLogger("everwas")


def _no_telemetry() -> None:
    for name in (
        "ORT_DISABLE_TELEMETRY",
        "HF_HUB_DISABLE_TELEMETRY",
        "HF_HUB_DISABLE_PROGRESS_BARS",
    ):
        os.environ.setdefault(name, "1")


class LocalEmbedding:
    """A mean-pooled sentence encoder in ONNX, from Hugging Face or from a folder."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self._folder = folder
        self._guard = threading.Lock()
        self._model: Any = None
        self._failed: tuple[float, str] | None = None

    def __call__(self, texts: list[str]) -> list[list[float]]:
        model = self.load()
        # A batch is padded to its longest text, so like lengths go together.
        order = sorted(range(len(texts)), key=lambda n: len(texts[n]))
        vectors = model.embed([texts[n][:_TEXT_CHARS] for n in order], batch_size=16)
        by_place = dict(zip(order, vectors, strict=True))
        return [by_place[n].tolist() for n in range(len(texts))]

    def load(self) -> Any:
        with self._guard:
            if self._model is None:
                if self._failed and time.monotonic() < self._failed[0]:
                    raise NoModel(self._failed[1])
                try:
                    with no_fork():
                        self._model = self._open()
                except Exception as error:  # The hub, ONNX and the tokenizer each have their own.
                    said = f"the model {self._name} cannot be loaded: {excerpt(error, 120)}"
                    self._failed = time.monotonic() + _RETRY_SECONDS, said
                    raise NoModel(said) from error
            return self._model

    def _open(self) -> Any:
        _no_telemetry()
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        path = Path(self._name) if Path(self._name).is_absolute() else self._fetch()
        if not (path / _FILES[0]).is_file():
            raise FileNotFoundError(f"it has no {_FILES[0]}")
        if all(known["model"] != "everwas" for known in TextEmbedding.list_supported_models()):
            # fastembed needs an entry to load any folder. It does not check the size.
            TextEmbedding.add_custom_model(
                "everwas", PoolingType.MEAN, False, ModelSource(hf=self._name), dim=384
            )
        return TextEmbedding("everwas", str(self._folder), specific_model_path=str(path))

    def _fetch(self) -> Path:
        """Once it is here, the hub is not asked again."""
        from filelock import FileLock

        path = self._folder / self._name.replace("/", "--")
        if not (path / "complete").exists():
            from huggingface_hub import snapshot_download

            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder / "download.lock"):
                log.info("Downloading %s into %s (once)", self._name, self._folder)
                snapshot_download(
                    self._name, allow_patterns=_FILES, local_dir=path, etag_timeout=10
                )
                if (path / _FILES[0]).is_file():
                    (path / "complete").touch()
        return path


@cache
def _local_embedding(name: str, folder: Path, _pid: int) -> LocalEmbedding:
    return LocalEmbedding(name, folder)


def local_embedding(name: str, folder: Path) -> LocalEmbedding:
    """One for each process: ONNX's threads do not survive a fork."""
    return _local_embedding(name, folder, os.getpid())


@cache
def _cross_encoder(name: str, folder: Path) -> Any:
    _no_telemetry()
    try:
        from sentence_transformers import CrossEncoder  # pyright: ignore[reportMissingImports]
    except ImportError:
        raise Unavailable("a local reranker needs the `rerank` extra of everwas") from None
    try:
        try:
            return CrossEncoder(name, cache_folder=str(folder), local_files_only=True)
        except OSError:
            return CrossEncoder(name, cache_folder=str(folder))
    except (OSError, ValueError) as error:
        raise Unavailable(f"the model {name} cannot be loaded: {excerpt(error, 120)}") from error


def cross_encode(name: str, folder: Path, query: str, texts: list[str]) -> list[float]:
    pairs = [(query, text) for text in texts]
    return _cross_encoder(name, folder).predict(pairs, show_progress_bar=False).tolist()
