"""A BERT sentence encoder in NumPy, for a model that is published without ONNX.

It spares such a model the gigabyte of PyTorch, and gives the same vectors as ONNX does.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Matrix = np.ndarray[Any, np.dtype[np.float32]]  # A row for each token.


class Bert:
    """The mean of a text's token vectors, from a folder with `model.safetensors`."""

    def __init__(self, folder: Path) -> None:
        self._config = config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        positions = config.get("position_embedding_type", "absolute")
        if (config["model_type"], config["hidden_act"], positions) != ("bert", "gelu", "absolute"):
            raise ValueError("it has no onnx/model.onnx, and is not a plain BERT")
        self._weights = {
            name.removeprefix("bert."): tensor.astype(np.float32, copy=False)
            for name, tensor in load_file(folder / "model.safetensors").items()
        }
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(config["max_position_embeddings"])

    def embed(self, texts: list[str]) -> Iterator[Matrix]:
        """Yield a vector for each text. Their tokens share one matrix, so nothing is padded."""
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        cuts = np.cumsum([len(ids) for ids in tokens[:-1]], dtype=int).tolist()
        x = self._normalize(np.concatenate([self._look_up(ids) for ids in tokens]), "embeddings")
        for n in range(self._config["num_hidden_layers"]):
            x = self._layer(x, cuts, f"encoder.layer.{n}")
        return (rows.mean(axis=0) for rows in np.split(x, cuts))

    def _look_up(self, ids: list[int]) -> Matrix:
        word, position, token_type = (
            self._weights[f"embeddings.{kind}_embeddings.weight"]
            for kind in ("word", "position", "token_type")
        )
        return word[ids] + position[: len(ids)] + token_type[0]

    def _layer(self, x: Matrix, cuts: list[int], name: str) -> Matrix:
        projected = (
            np.split(self._linear(x, f"{name}.attention.self.{part}"), cuts)
            for part in ("query", "key", "value")
        )
        attended = np.concatenate([self._attend(*text) for text in zip(*projected, strict=True)])
        x = self._output(attended, x, f"{name}.attention.output")
        return self._output(
            _gelu(self._linear(x, f"{name}.intermediate.dense")), x, f"{name}.output"
        )

    def _attend(self, *query_key_value: Matrix) -> Matrix:
        tokens, heads = len(query_key_value[0]), self._config["num_attention_heads"]
        query, key, value = (m.reshape(tokens, heads, -1).swapaxes(0, 1) for m in query_key_value)
        scores = query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        return (shares @ value).swapaxes(0, 1).reshape(tokens, -1)

    def _output(self, x: Matrix, residual: Matrix, name: str) -> Matrix:
        return self._normalize(self._linear(x, f"{name}.dense") + residual, name)

    def _linear(self, x: Matrix, name: str) -> Matrix:
        return x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalize(self, x: Matrix, name: str) -> Matrix:
        spread = np.sqrt(x.var(axis=-1, keepdims=True) + self._config["layer_norm_eps"])
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return (x - x.mean(axis=-1, keepdims=True)) / spread * scale + shift


def _gelu(x: Matrix) -> Any:
    """The usual approximation by tanh, since NumPy has no error function."""
    return 0.5 * x * (1 + np.tanh(0.7978845608 * x * (1 + 0.044715 * x * x)))
