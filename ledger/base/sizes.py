"""Measuring text before it is parsed, since three characters of JSON can take 70 bytes to hold."""

from ..errors import InvalidInput
from ..limits import MAX_ROW_PARTS

_STRIDE = 1 << 20


def check_json_text(text: str, field: str) -> str:
    if len(text) > MAX_ROW_PARTS:
        check_unquoted(text.replace("\\\\", "").replace('\\"', ""), ",[{", field)
    return text


def check_unquoted(text: str, marks: str, field: str, *, in_quotes: bool = False) -> None:
    """Refuse `text` if too many of `marks`, each of which opens a part, are outside its quotes."""
    parts, inside = 0, int(in_quotes)
    for at in range(0, len(text), _STRIDE):
        pieces = text[at : at + _STRIDE].split('"')
        parts += sum(map("".join(pieces[inside::2]).count, marks))
        if parts > MAX_ROW_PARTS:
            raise InvalidInput(f"{field}: too many parts; the limit is {MAX_ROW_PARTS:,}")
        inside = (inside + len(pieces) - 1) % 2
