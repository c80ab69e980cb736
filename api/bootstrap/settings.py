"""Settings, read from `EVERWAS_*` environment variables.

Each field names the function that reads it. Loading a validation library for that would be a third
of a command's whole time.
"""

import getpass
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

import platformdirs

from ...ledger.base.times import Calendar, DateOrder
from ...ledger.base.urls import check_postgres_url, split_url
from ...ledger.errors import InvalidInput
from ...projections.search.tokenizer import LANGUAGES

_YES, _NO = ("true", "t", "yes", "y", "on", "1"), ("false", "f", "no", "n", "off", "0")


def is_root() -> bool:
    return os.geteuid() == 0


def _default_home() -> Path:
    return Path("/var/lib/everwas") if is_root() else platformdirs.user_data_path("everwas")


def _default_cache() -> Path:
    # Root's Postgres runs under another account, which could not reach programs in root's home.
    return Path("/var/cache/everwas") if is_root() else platformdirs.user_cache_path("everwas")


def _default_actor() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected a string, got {type(value).__name__}")
    return value


def _flag(value: Any) -> bool:
    if (said := str(value).strip().lower()) not in _YES + _NO:
        raise ValueError("expected true or false")
    return said in _YES


def _number(kind: type, least: float, most: float = 2**63) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        try:
            if least <= (number := kind(str(value))) <= most:
                return number
        except ValueError:
            pass
        what = "a whole number" if kind is int else "a number"
        raise ValueError(
            f"expected {what} from {least:g} {'up' if most == 2**63 else f'to {most:g}'}"
        )

    return read


def _one_of(*choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}")
        return value

    return read


def _folder(value: Any) -> Path:
    try:
        return Path(value).expanduser().resolve()
    except (RuntimeError, TypeError) as error:
        raise ValueError(str(error)) from None


def _zone(value: Any) -> str:
    try:
        return ZoneInfo(_text(value)).key
    except (KeyError, ValueError, OSError):
        raise ValueError("no such time zone; use a name like Europe/Berlin") from None


def _json(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError("is not valid JSON") from None


def _types(value: Any) -> dict[str, dict[str, Any]]:
    types = _json(value)
    if not isinstance(types, Mapping) or not all(isinstance(t, Mapping) for t in types.values()):
        raise ValueError("expected an object with an object for each type")
    return {_text(name): dict(given) for name, given in types.items()}


def _leases(value: Any) -> list[dict[str, Any]]:
    token = _number(int, 0, 2**63 - 1)
    try:
        return [
            {"scope": _text(x["scope"]), "name": _text(x["name"]), "token": token(x["token"])}
            for x in _json(value)
        ]
    except (KeyError, TypeError):
        raise ValueError("it is not as `everwas lock` sets it") from None


def _postgres_url(value: Any) -> str:
    return check_postgres_url(_text(value), "the database URL")


def _replica_url(value: Any) -> str:
    return check_postgres_url(_text(value), "the replica's URL")


def _redis_url(value: Any) -> str:
    if not _text(value).startswith(("redis://", "rediss://", "unix://")):
        raise ValueError("it is not like redis://host:port/0")
    split_url(value, "it", "redis://:password@host:port/0")
    return value


def _web_url(value: Any) -> str:
    parts = split_url(url := _text(value).strip(), "it", "https://host/v1")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("it is not like https://host/v1")
    return url


def _key(value: Any) -> str:
    if not ((key := _text(value).strip()).isascii() and key.isprintable()):
        raise ValueError("it has a line break, or a character that is not ASCII")
    return key


def _setting(read: Callable[[Any], Any], default: Any = None, *, secret: bool = False) -> Any:
    """Declare a field that `read` checks and converts. A `secret` is left out of `repr`."""
    make = default if callable(default) else lambda: default
    return field(default_factory=make, repr=not secret, metadata={"read": read})


@dataclass(frozen=True)
class Settings:
    """Every setting. The field `lock_timeout` is read from `EVERWAS_LOCK_TIMEOUT`, and so on."""

    url: str | None = _setting(_postgres_url, secret=True)
    read_url: str | None = _setting(_replica_url, secret=True)
    read_lag: float = _setting(_number(float, 0, 86_400), 1)
    embedded: bool = _setting(_flag, True)
    home: Path = _setting(_folder, lambda: _folder(_default_home()))
    cache: Path = _setting(_folder, lambda: _folder(_default_cache()))
    conda_channel: str = _setting(_text, "conda-forge", secret=True)
    scope: str | None = _setting(_text)
    mem0_scope: str = _setting(_text, "{}")
    actor: str = _setting(_text, _default_actor)
    timezone: str | None = _setting(_zone)
    dates: DateOrder | None = _setting(_one_of("dmy", "mdy"))
    lock_timeout: float = _setting(_number(float, 0.001, 86_400), 30)
    idle_timeout: float = _setting(_number(float, 0.001, 86_400), 60)
    leases: list[dict[str, Any]] = _setting(_leases, list)
    redis_url: str | None = _setting(_redis_url, secret=True)
    workers: bool = _setting(_flag, True)
    job_attempts: int = _setting(_number(int, 1), 8)
    backup_dir: Path | None = _setting(_folder)
    backup_hours: float = _setting(_number(float, 0.00001, 8_784), 24)
    backups_kept: int = _setting(_number(int, 1), 7)
    max_request_bytes: int = _setting(_number(int, 1), 64 << 20)
    max_request_rate: float = _setting(_number(float, 0), 5_000)
    language: str = _setting(_one_of(*LANGUAGES), "english")
    types: dict[str, dict[str, Any]] = _setting(_types, dict)
    embedder: str = _setting(_text, "local")
    reranker: str | None = _setting(_text)
    extractor: str | None = _setting(_text)
    extract_chars: int = _setting(_number(int, 200), 4_000)
    model_timeout: float = _setting(_number(float, 0.001, 3_600), 120)
    openai_url: str = _setting(_web_url, "https://api.openai.com/v1", secret=True)
    openai_key: str | None = _setting(_key, secret=True)
    embedder_url: str | None = _setting(_web_url, secret=True)
    embedder_key: str | None = _setting(_key, secret=True)
    cohere_url: str = _setting(_web_url, "https://api.cohere.com", secret=True)
    cohere_key: str | None = _setting(_key, secret=True)

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """Read the environment, with those `overrides` that are not None in its place.

        Raises `InvalidInput`, naming the setting, for a bad value.
        """
        values: dict[str, Any] = {}
        environment = {name.upper(): value for name, value in sorted(os.environ.items())[::-1]}
        for setting in fields(cls):
            shown, value = setting.name, overrides.get(setting.name)
            if value is None:
                shown = f"EVERWAS_{setting.name.upper()}"
                value = environment.get(shown) or None
            try:
                if value is not None:
                    values[setting.name] = setting.metadata["read"](value)
            except ValueError as error:
                raise InvalidInput(f"{shown}: {error}") from None
        return cls(**values)

    @property
    def calendar(self) -> Calendar:
        """The time zone and the order of day and month in which dates are read."""
        return Calendar(ZoneInfo(self.timezone) if self.timezone else UTC, self.dates)
