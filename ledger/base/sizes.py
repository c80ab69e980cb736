"""Refusing text that has too many parts, before it is parsed.

A limit on length is not enough, since three characters of JSON can take 70 bytes once parsed.
"""

from ..errors import InvalidInput
from ..limits import MAX_ROW_PARTS

_CHUNK_CHARS = 1 << 20


def check_json_text(text: str, field: str) -> str:
    """Return the JSON `text` unchanged, or raise `InvalidInput` if it has too many parts."""
    if len(text) > MAX_ROW_PARTS:
        check_unquoted(text.replace("\\\\", "").replace('\\"', ""), ",[{", field)
    return text


def check_unquoted(text: str, marks: str, field: str, *, in_quotes: bool = False) -> None:
    """Raise `InvalidInput` if `text` has too many of the characters `marks` outside quotes.

    Each mark, such as a comma, starts one part. Pass `in_quotes` if `text` begins inside a quoted
    string.
    """
    parts, inside = 0, int(in_quotes)
    for at in range(0, len(text), _CHUNK_CHARS):
        pieces = text[at : at + _CHUNK_CHARS].split('"')
        parts += sum(map("".join(pieces[inside::2]).count, marks))
        if parts > MAX_ROW_PARTS:
            raise InvalidInput(f"{field}: too many parts; the limit is {MAX_ROW_PARTS:,}")
        inside = (inside + len(pieces) - 1) % 2
