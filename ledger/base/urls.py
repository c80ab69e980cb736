"""URLs that may hold a password. One that would be misread is refused, without being repeated.

An "@", "/", "?" or "#" in a password pushes the rest of it into the host or the path, which errors
and reports show.
"""

import re
from urllib.parse import SplitResult, urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ..errors import InvalidInput

_ENCODE = "percent-encode any @ / ? # [ or ] in its password"
_STRAY_PASSWORD = re.compile(r"(?:password|pwd)\s*=|://", re.IGNORECASE)
_SECRET_IN_PATH = re.compile(
    r"(?<=\w:/).*@|(?:password|pwd|token|key)\s*=.*", re.IGNORECASE | re.DOTALL
)


def split_url(url: str, what: str, example: str) -> SplitResult:
    """Split a URL, or raise `InvalidInput` that names `what` and shows `example`."""
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        parts = None
    # An "@" may stand in a query's value, and in the path of a URL that has no host.
    if parts is None or re.search(r"^[^=]*@", parts.query) or "@" in parts.fragment:
        raise InvalidInput(f"{what} is not like {example}; {_ENCODE}")
    if "@" in parts.path and re.search("[:@]", parts.netloc):
        raise InvalidInput(f"{what} has an @ in its path; {_ENCODE}, and write that one as %40")
    return parts


def check_postgres_url(url: str, what: str) -> str:
    """Return a Postgres URL in a form that libpq takes, or raise `InvalidInput` naming `what`.

    SQLAlchemy's name of a driver is removed. libpq's own errors would repeat the password.
    """
    plain = re.sub(r"^postgres(ql)?\+\w+://", "postgresql://", url.strip())
    try:
        options = conninfo_to_dict(plain)
    except (psycopg.Error, ValueError):
        options = None
    if options is None or not plain:
        raise InvalidInput(f"{what} is not like postgresql://user:password@host/database")
    if (
        re.match(r"postgres(ql)?://[^/]*/[^?]*@", plain)
        or "@" in str(options.get("host"))
        or not re.fullmatch(r"[\d,]*", str(options.get("port", "")))
    ):
        raise InvalidInput(f"{what} has a bad host, port or name; percent-encode its password")
    for name, value in options.items():
        if not re.search("password|secret|oauth", name) and _STRAY_PASSWORD.search(str(value)):
            raise InvalidInput(f"{what} has another option inside its {name}; is that left empty?")
    return plain


def shown_path(path: object) -> str:
    """Return a path for an error message, with secrets hidden in case it is a misplaced URL."""
    return _SECRET_IN_PATH.sub("…", str(path)[:4096])
