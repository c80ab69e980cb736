"""Reading the keys, notes and proofs that a caller names, without ever quoting what they hold."""

import os
from os import PathLike
from pathlib import Path

from ..base.validation import check_path
from ..errors import InvalidInput
from ..limits import MAX_NOTE_BYTES
from .signed_note import PRIVATE, Unsound, Verifier, split_note

# A file's path, or else the text itself, which is told by its line feeds.
Document = str | PathLike[str]


def path_of(value: object, field: str) -> Path:
    """Check for a path. A private key in its place is refused, since errors repeat paths."""
    if PRIVATE in str(value):
        raise InvalidInput(f"{field}: this is a private key itself; keep that in a file")
    return check_path(value)


def read_document(given: Document, field: str, limit: int) -> str:
    """Return the text of a note or proof. It is signed byte for byte, so nothing is mended."""
    if isinstance(given, str) and "\n" in given:
        data, size = given.encode(errors="surrogatepass"), 0
    else:
        path = path_of(given, field)
        try:
            with path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size  # That of a pipe is 0.
                data = b"" if size > limit else file.read(size or limit + 1)
        except OSError as error:
            raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    if max(size, len(data)) > limit:
        raise Unsound(f"{field}: the file is over the limit of {limit:,} bytes")
    if b"\r" in data or data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        raise Unsound(f"{field}: the file's line endings or encoding were changed after signing")
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Unsound(f"{field}: the file is damaged or cut short: it is not UTF-8") from None


def read_verifier(given: Document) -> Verifier:
    """Read a verifier key from its text, or from a file that holds only that."""
    if isinstance(given, str) and "+" in given and not os.path.exists(given):  # noqa: PTH110
        return Verifier.parse(given.strip())
    path = path_of(given, "verifier")
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return Verifier.parse(file.read(MAX_NOTE_BYTES).strip())
    except OSError as error:
        raise Unsound(
            f"the verifier key is neither NAME+ID+KEY nor a file to read ({error.strerror})"
        ) from None


def refuse_signed(against: str | PathLike[str]) -> None:
    """Say what is lacking if `against`, which came with no verifier key, is a signed checkpoint."""
    if os.path.isfile(against) or "\n" in str(against):  # noqa: PTH113
        try:
            split_note(read_document(against, "against", MAX_NOTE_BYTES))
        except Unsound:
            return
        raise InvalidInput("against: this checkpoint is signed, so give its key as `verifier`")
