"""Settings, read from `EVERWAS_*` environment variables."""

import getpass
import os
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

import platformdirs
from pydantic import BaseModel, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from ..ledger.errors import InvalidInput
from ..ledger.times import Calendar
from ..projections.search.terms import LANGUAGES
from .urls import check_postgres_url, split_url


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


class _Lease(BaseModel):
    scope: str
    name: str
    token: int = Field(ge=0, lt=2**63)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="EVERWAS_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    url: str | None = Field(default=None, repr=False)
    embedded: bool = True
    home: Path = Field(default_factory=_default_home)
    cache: Path = Field(default_factory=_default_cache)
    conda_channel: str = Field(default="conda-forge", repr=False)
    scope: str | None = None
    actor: str = Field(default_factory=_default_actor)
    timezone: str | None = None
    dates: Literal["dmy", "mdy"] | None = None
    lock_timeout: float = Field(default=30, gt=0, le=86_400)
    idle_timeout: float = Field(default=60, gt=0, le=86_400)
    leases: list[_Lease] = []
    redis_url: str | None = Field(default=None, repr=False)
    workers: bool = True
    job_attempts: int = Field(default=8, ge=1)
    backup_dir: Path | None = None
    backup_hours: float = Field(default=24, gt=0, le=8_784)
    backups_kept: int = Field(default=7, ge=1)
    max_request_bytes: int = Field(default=64 << 20, ge=1)
    max_request_rate: float = Field(default=5_000, ge=0, allow_inf_nan=False)
    language: str = "english"
    types: dict[str, dict[str, Any]] = {}
    embedder: str = "local"
    reranker: str | None = None
    extractor: str | None = None
    extract_chars: int = Field(default=4_000, ge=200)
    model_timeout: float = Field(default=120, gt=0, le=3_600)
    openai_url: str = Field(default="https://api.openai.com/v1", repr=False)
    openai_key: str | None = Field(default=None, repr=False)
    cohere_url: str = Field(default="https://api.cohere.com", repr=False)
    cohere_key: str | None = Field(default=None, repr=False)

    @field_validator("language")
    @classmethod
    def _known_language(cls, name: str) -> str:
        if name not in LANGUAGES:
            raise ValueError(f"there is no stemmer for it; use one of {', '.join(LANGUAGES)}")
        return name

    @field_validator("redis_url")
    @classmethod
    def _redis_scheme(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("it is not like redis://host:port/0")
        if url is not None:
            split_url(url, "it", "redis://:password@host:port/0")
        return url

    @field_validator("url")
    @classmethod
    def _postgres_url(cls, url: str | None) -> str | None:
        return url and check_postgres_url(url, "the database URL")

    @field_validator("openai_url", "cohere_url")
    @classmethod
    def _web_url(cls, url: str) -> str:
        parts = split_url(url := url.strip(), "it", "https://host/v1")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("it is not like https://host/v1")
        return url

    @field_validator("openai_key", "cohere_key")
    @classmethod
    def _fits_a_header(cls, key: str | None) -> str | None:
        key = key and key.strip()
        if key and not (key.isascii() and key.isprintable()):
            raise ValueError("it has a line break, or a character that is not ASCII")
        return key

    @field_validator("home", "cache")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        try:
            return path.expanduser().resolve()
        except RuntimeError as error:
            raise ValueError(str(error)) from None

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            _zone(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("no such time zone; use a name like Europe/Berlin") from None
        return name

    @classmethod
    def load(cls, **overrides: Any) -> "Settings":
        """The environment, with those `overrides` that are not None on top."""
        given = {name: value for name, value in overrides.items() if value is not None}
        try:
            return cls(**given)
        except SettingsError:
            raise InvalidInput("EVERWAS_TYPES: is not valid JSON") from None
        except ValidationError as error:
            first = error.errors()[0]
            name = str(first["loc"][0])
            shown = name if name in given else f"EVERWAS_{name.upper()}"
            raise InvalidInput(f"{shown}: {first['msg'].removeprefix('Value error, ')}") from None

    @property
    def calendar(self) -> Calendar:
        return Calendar(_zone(self.timezone), self.dates)


def _zone(name: str | None) -> tzinfo:
    return ZoneInfo(name) if name else UTC
