"""One model server: sending it JSON, and telling its kinds of failure apart."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

from ...ledger.base.display import excerpt
from ...ledger.errors import Unavailable
from ...ledger.limits import MAX_RESPONSE_BYTES
from ..fork_safety import no_fork
from .chat import PermanentModelError, TransientModelError
from .redaction import keep_out_of_logs, masked, secrets_of

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

_LONGEST_WAIT_SECONDS = 120.0
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
# Gemini answers a wrong key with a 400, and llama.cpp a long text with a 500.
_ABOUT_THE_KEY = re.compile(
    r"api[ _]key[ _](not valid|invalid|expired)|(valid|incorrect) api key", re.IGNORECASE
)
_ABOUT_THE_SIZE = re.compile(r"too (large|long|big)|context (length|size)", re.IGNORECASE)


class Declined(Unavailable):
    """The server will not take the request as it is."""


class Forbidden(Declined, PermanentModelError):
    """The server answered 403, which may be about the key or be a firewall's dislike of a text."""


class Crashed(TransientModelError):
    """The server answered 500, which may be caused by the request or by trouble of its own."""


class Throttled(TransientModelError):
    """The server is overloaded or the caller is past its rate, so any request has to wait."""


@dataclass
class Endpoint:
    """A server's URL and key. `key_setting` is the variable that gave the key, or that could."""

    url: str = field(repr=False)
    key: str | None = field(repr=False)
    timeout: float
    key_setting: str = "EVERWAS_OPENAI_KEY"

    @property
    def place(self) -> str:
        """The URL without anything secret in it."""
        parts = urlsplit(self.url)
        return parts.netloc.rpartition("@")[2] + parts.path.rstrip("/")

    def post(self, path: str, body: dict[str, Any], read: Callable[[Any], T]) -> T:
        """Send `body` once, and return what `read` makes of the reply."""
        with no_fork():
            import httpx

            client = self._client
        where, parts = f"{self.place}/{path}", urlsplit(self.url)
        url = f"{parts.scheme}://{where}" + (parts.query and f"?{parts.query}")
        content = bytearray()
        try:
            with client.stream("POST", url, json=body) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        raise TransientModelError(
                            f"{where} sent over the limit of {MAX_RESPONSE_BYTES:,} bytes"
                        )
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise TransientModelError(
                f"{where} cannot be reached: {type(error).__name__}"
            ) from None
        if not response.is_success:
            raise self._failure(where, response, content[:2_000].decode(errors="replace"))
        try:
            return read(json.loads(content))
        except _MISSHAPEN as error:  # Its own message may quote the reply.
            fault = type(error).__name__
        raise TransientModelError(f"{where} gave a reply that cannot be read: {fault}")

    def _failure(self, where: str, response: "httpx.Response", text: str) -> Unavailable:
        status, said = response.status_code, masked(text, secrets_of(self.url, self.key))
        message = f"{where} answered {status}: {excerpt(said, 160)}"
        if status in (401, 403) or (status == 400 and _ABOUT_THE_KEY.search(text)):
            advice = f"check {self.key_setting}" if self.key else f"{self.key_setting} is not set"
            return (Forbidden if status == 403 else PermanentModelError)(f"{message}; {advice}")
        wait = retry_after(response.headers)
        if status == 500:
            return Declined(message) if _ABOUT_THE_SIZE.search(text) else Crashed(message, wait)
        if status in (429, 503):
            return Throttled(message, wait)
        if status in (408, 409) or response.is_server_error:
            return TransientModelError(message, wait)
        return Declined(message)

    @cached_property
    def _client(self) -> "httpx.Client":
        import httpx

        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise PermanentModelError(
                f"{self.key_setting} has a line break, or a character that is not ASCII"
            )
        parts = urlsplit(self.url)
        user, password = (unquote(part or "") for part in (parts.username, parts.password))
        keep_out_of_logs(parts.hostname)
        # With no idle connections there is nothing to close, and nothing for a fork to share.
        return httpx.Client(
            auth=(user, password) if user or password else None,
            headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
            timeout=httpx.Timeout(self.timeout, connect=5),
            limits=httpx.Limits(max_keepalive_connections=0),
        )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply's headers ask the caller to wait, up to two minutes."""
    milliseconds, said = headers.get("retry-after-ms", ""), headers.get("retry-after", "")
    if _NUMBER.fullmatch(milliseconds):
        seconds = float(milliseconds) / 1000
    elif _NUMBER.fullmatch(said):
        seconds = float(said)
    elif until := _http_date(said):
        # The server's own clock is the better start, as the two may differ.
        now = _http_date(headers.get("date", "")) or datetime.now(UTC)
        seconds = (until - now).total_seconds()
    else:
        return None
    return min(max(seconds, 0.0), _LONGEST_WAIT_SECONDS)


def _http_date(text: str) -> datetime | None:
    from email.utils import parsedate_to_datetime

    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
