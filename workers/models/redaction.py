"""Keep a model server's key out of errors and logs, even if the server repeats the key."""

import json
import logging
import re
from base64 import b64encode
from functools import cache
from urllib.parse import quote, unquote, urlsplit

# This many consecutive characters of a secret are masked, even without the rest of it.
_MIN_MASKED_CHARS = 8


def secrets_of(url: str, key: str | None) -> list[str]:
    """List the key and every part of `url` that may be a secret, longest first.

    Each is listed in every encoding in which a server's reply might repeat it.
    """
    parts = urlsplit(url)
    values = (pair.partition("=")[2] or pair for pair in parts.query.split("&"))
    given = [parts.password or parts.username, *(value for value in values if len(value) > 3)]
    found = {form for each in given if each for form in (each, unquote(each))} | {key or ""}
    if parts.username or parts.password:
        pair = unquote(f"{parts.username or ''}:{parts.password or ''}")
        found.add(b64encode(pair.encode(errors="replace")).decode())
    found |= {quote(each, safe="", errors="replace") for each in found}
    found |= {json.dumps(each)[1:-1] for each in found}
    found |= {each.replace("/", "\\/") for each in found}
    return sorted(filter(None, found), key=len, reverse=True)


def masked(text: str, secrets: list[str]) -> str:
    """Replace every secret in `text`, and every long piece of one, with an ellipsis."""
    shown = list(text)
    for secret in secrets:
        size = min(len(secret), _MIN_MASKED_CHARS)
        pieces = {secret[at : at + size] for at in range(len(secret) - size + 1)}
        for at in range(len(text)):
            if text[at : at + size] in pieces:
                shown[at : at + size] = "\0" * size
    return re.sub("\0+", "…", "".join(shown))


@cache
def keep_out_of_logs(host: str | None) -> None:
    """Make httpx, which logs each request's URL, leave out the query of URLs on `host`."""

    def without_query(record: logging.LogRecord) -> bool:
        if isinstance(record.args, tuple):
            record.args = tuple(
                str(each).partition("?")[0] if host and getattr(each, "host", 0) == host else each
                for each in record.args
            )
        return True

    logging.getLogger("httpx").addFilter(without_query)
