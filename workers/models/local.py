"""Run embedding models and rerankers in this process.

A model is loaded at its first use, and downloaded first if need be.
"""

import atexit
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from ...ledger.base.display import excerpt
from ...ledger.base.fork_safety import no_fork
from ...ledger.errors import Unavailable
from ...projections.search.embedding import NoModel
from ..shutdown import Stopped, native_code, pause

_ONNX, _SAFETENSORS = "onnx/model.onnx", "model.safetensors"
_OTHER_FILES = ["config.json", "tokenizer*.json", "special_tokens_map.json"]
_TEXT_CHARS = 1_000  # No passage is longer. A query may be.
_TEXTS_AT_ONCE = 16
_RETRY_SECONDS = 60
# These are imported one at a time, so that a process that exits meanwhile waits for one import at
# most.
_LIBRARIES = ("numpy", "onnxruntime", "tokenizers", "huggingface_hub", "fastembed")
_BERT_LIBRARIES = ("numpy", "tokenizers", "safetensors")

log = logging.getLogger("everwas")


def _no_telemetry() -> None:
    for name in (
        "ORT_DISABLE_TELEMETRY",
        "HF_HUB_DISABLE_TELEMETRY",
        "HF_HUB_DISABLE_PROGRESS_BARS",
    ):
        os.environ.setdefault(name, "1")


class LocalEmbedding:
    """A mean-pooled sentence encoder, from Hugging Face or a folder: ONNX, or else a BERT."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name = name
        self._folder = folder
        self._guard = threading.Lock()
        self._model: Any = None
        self._failed: tuple[float, str] | None = None

    def __call__(self, texts: list[str]) -> list[list[float]]:
        """Return a vector for each text. Only the first `_TEXT_CHARS` characters are embedded."""
        model = self.load()
        # A batch is padded to its longest text, so texts of similar length are batched together.
        order = sorted(range(len(texts)), key=lambda n: len(texts[n]))
        by_place: dict[int, Any] = {}
        for start in range(0, len(order), _TEXTS_AT_ONCE):
            places = order[start : start + _TEXTS_AT_ONCE]
            with native_code():
                vectors = model.embed([texts[n][:_TEXT_CHARS] for n in places])
                by_place.update(zip(places, vectors, strict=True))
        return [by_place[n].tolist() for n in range(len(texts))]

    def load(self) -> Any:
        """Return the model, loading it first if need be.

        After a failure, this raises `NoModel` for `_RETRY_SECONDS` without trying again.
        """
        with self._guard:
            if self._model is None:
                if self._failed and time.monotonic() < self._failed[0]:
                    raise NoModel(self._failed[1])
                try:
                    self._model = self._load()
                except Stopped:
                    raise
                # The hub, ONNX and the tokenizer share no class of error.
                except Exception as error:
                    message = f"the model {self._name} cannot be loaded: {excerpt(error, 120)}"
                    self._failed = time.monotonic() + _RETRY_SECONDS, message
                    raise NoModel(message) from error
            return self._model

    def _load(self) -> Any:
        _no_telemetry()
        path = Path(self._name) if Path(self._name).is_absolute() else self._fetch()
        is_onnx = (path / _ONNX).is_file()
        if not is_onnx and not (path / _SAFETENSORS).is_file():
            raise FileNotFoundError(f"it has no {_ONNX} or {_SAFETENSORS}")
        with no_fork():
            for library in _LIBRARIES if is_onnx else _BERT_LIBRARIES:
                with native_code():
                    import_module(library)
            with native_code():
                return self._open(path) if is_onnx else _open_bert(path)

    def _open(self, path: Path) -> Any:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        if all(known["model"] != "everwas" for known in TextEmbedding.list_supported_models()):
            # fastembed needs an entry to load any folder. It does not check the size.
            TextEmbedding.add_custom_model(
                "everwas", PoolingType.MEAN, False, ModelSource(hf=self._name), dim=384
            )
        return TextEmbedding("everwas", str(self._folder), specific_model_path=str(path))

    def _fetch(self) -> Path:
        """Return the model's folder, downloading the model unless an earlier download finished."""
        path = self._folder / self._name.replace("/", "--")
        if not (path / "complete").exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            log.info("Downloading %s into %s (once)", self._name, self._folder)
            for weights in (_ONNX, _SAFETENSORS):
                _download(
                    self._name, path, self._folder / "download.lock", [weights, *_OTHER_FILES]
                )
                if (path / weights).is_file():
                    (path / "complete").touch()
                    break
        return path


def _open_bert(path: Path) -> Any:
    from .bert import Bert

    return Bert(path)


def _download(name: str, folder: Path, lock: Path, files: list[str]) -> None:
    """Run the download script, and kill it if this thread's work is stopped or Python exits."""
    command = [sys.executable, "-P", Path(__file__).with_name("download.py"), name, folder, lock]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with (
        tempfile.TemporaryFile("w+", errors="replace") as output,
        subprocess.Popen([*command, *files], env=environment, stdout=output, stderr=output) as run,
    ):
        atexit.register(run.kill)
        try:
            while run.poll() is None:
                pause(0.05)
        finally:
            run.kill()
            atexit.unregister(run.kill)
        if run.returncode:
            output.seek(0)
            raise OSError(output.read().strip().rpartition("\n")[2] or "its download was killed")


@cache
def _local_embedding(name: str, folder: Path, _pid: int) -> LocalEmbedding:
    return LocalEmbedding(name, folder)


def local_embedding(name: str, folder: Path) -> LocalEmbedding:
    """Return this process's instance of a model. ONNX's threads do not survive a fork."""
    return _local_embedding(name, folder, os.getpid())


@cache
def _cross_encoder(name: str, folder: Path) -> Any:
    """Load a cross-encoder, using the network only if the model is not in `folder`."""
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
    """Score each text's relevance to `query` with the local cross-encoder `name`."""
    pairs = [(query, text) for text in texts]
    return _cross_encoder(name, folder).predict(pairs, show_progress_bar=False).tolist()
