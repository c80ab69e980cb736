"""Send JSON to a model server over HTTP, and classify its failures."""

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
from ...ledger.base.fork_safety import no_fork
from ...ledger.errors import Unavailable
from ...ledger.limits import MAX_RESPONSE_BYTES
from .chat import PermanentModelError, TransientModelError
from .redaction import keep_out_of_logs, masked, secrets_of

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

_LONGEST_WAIT_SECONDS = 120.0
_MALFORMED_REPLY_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
)
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
# The status alone can mislead: Gemini answers a wrong key with 400, and llama.cpp answers a long
# text with 500.
_ABOUT_THE_KEY = re.compile(
    r"api[ _]key[ _](not valid|invalid|expired)|(valid|incorrect) api key", re.IGNORECASE
)
_ABOUT_THE_SIZE = re.compile(r"too (large|long|big)|context (length|size)", re.IGNORECASE)


class Declined(Unavailable):
    """The server refuses this request, though it might accept a smaller or different one."""


class Forbidden(Declined, PermanentModelError):
    """The server answered 403. The key may be wrong, or a firewall may have blocked a text."""


class Crashed(TransientModelError):
    """The server answered 500, which may be caused by the request or by trouble of its own."""


class Throttled(TransientModelError):
    """The server is overloaded or the caller is past its rate, so any request has to wait."""


@dataclass
class Endpoint:
    """A model server's URL and key.

    `key_setting` names the environment variable for the key, so that errors can point to it.
    """

    url: str = field(repr=False)
    key: str | None = field(repr=False)
    timeout: float
    key_setting: str = "EVERWAS_OPENAI_KEY"

    @property
    def place(self) -> str:
        """The URL's host and path, without credentials or query, and so safe to show."""
        parts = urlsplit(self.url)
        return parts.netloc.rpartition("@")[2] + parts.path.rstrip("/")

    def post(self, path: str, body: dict[str, Any], read: Callable[[Any], T]) -> T:
        """Send `body` to `path` once, and return the result of calling `read` on the JSON reply."""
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
        # Only the error's type is shown, because its message may quote a secret in the reply.
        except _MALFORMED_REPLY_ERRORS as error:
            fault = type(error).__name__
        raise TransientModelError(f"{where} gave a reply that cannot be read: {fault}")

    def _failure(self, where: str, response: "httpx.Response", text: str) -> Unavailable:
        """Choose the exception for an error response, with secrets masked in its message."""
        status, shown = response.status_code, masked(text, secrets_of(self.url, self.key))
        message = f"{where} answered {status}: {excerpt(shown, 160)}"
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
    """Return the seconds that a reply's headers ask the caller to wait, up to two minutes."""
    milliseconds, header = headers.get("retry-after-ms", ""), headers.get("retry-after", "")
    if _NUMBER.fullmatch(milliseconds):
        seconds = float(milliseconds) / 1000
    elif _NUMBER.fullmatch(header):
        seconds = float(header)
    elif until := _http_date(header):
        # The wait is counted from the server's own time, because our clock may differ from it.
        now = _http_date(headers.get("date", "")) or datetime.now(UTC)
        seconds = (until - now).total_seconds()
    else:
        return None
    return min(max(seconds, 0.0), _LONGEST_WAIT_SECONDS)


def _http_date(text: str) -> datetime | None:
    from email.utils import parsedate_to_datetime

    with suppress(ValueError, OverflowError):
        parse_time = parsedate_to_datetime(text)
        return parse_time if parse_time.tzinfo else parse_time.replace(tzinfo=UTC)
    return None
