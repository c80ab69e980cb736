"""The statements in a page of Markdown notes, as plain text with none of the page's markup."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_PIN = "[ALWAYS_LOAD]"
_FRONT_MATTER = re.compile(r"\A\s*---[ ]*\n[\w-]+:.*?\n---[ ]*$", re.DOTALL | re.MULTILINE)
_HTML = re.compile(
    r"(?P<code>`[^`\n]+`)|<!--.*?(?:-->|\Z)"
    r"|</?(?:a|b|br|center|code|details|div|em|i|img|li|mark|p|span|strong|su[bp]|summary|[ou]l)"
    r"(?:\s+[\w-]+=[^<>]*)?\s?/?>",
    re.DOTALL,
)
_BULLET = re.compile(r"(?:[-*+–—]|\d{1,9}[.)])\s+|[•◦‣⁃▪▫■□●○·∙↳→➤►]\s*")  # noqa: RUF001
_BLOCK_MARKER = re.compile(r"(?:^|\s)/(?:START|END)\b(?:(?<=^/END).*|(?<=^/START).*|$)")
_TAG = re.compile(r" ?\[(?:[A-Z]+_LOAD|(?:Strength|Temporal Drift): [^\[\]]*|\^\w+)\]:?")
_WIKI_LINK = re.compile(r"\[\[(?:[^\[\]|]*\|)?([^\[\]|]+)\]\]")
# DiffMem puts a link's kind after its target, where Markdown allows no space.
_LINK_KIND = re.compile(r"; ?assoc=[\w -]*(?=\))")
_CHECKBOX = re.compile(r"\[([ xX])\] ")


class Statement(NamedTuple):
    """`heading` is the nearest one below the page's title. `done` is a task's checkbox."""

    heading: str | None
    text: str
    pinned: bool
    done: bool | None


def statements(page: str) -> Iterator[Statement]:
    """Each bullet, paragraph, block of code and row of a table."""
    headings: list[tuple[int, str]] = []
    for level, block in _blocks(_parser().parse(_as_commonmark(page))):
        if level:
            headings = [*(each for each in headings if each[0] < level), (level, block)]
            continue
        under = [_untagged(title) for depth, title in headings if depth > 1]
        box = _CHECKBOX.match(block)
        text = _untagged(block[box.end() if box else 0 :])
        says_something = any(unicodedata.category(c)[0] not in "PZ" and c != "=" for c in text)
        if says_something and "SEMANTIC INDEX" not in under:  # That is DiffMem's search index.
            pinned = _PIN in block or any(_PIN in title for _, title in headings)
            yield Statement(
                under[-1] or None if under else None, text, pinned, box and box[1] != " "
            )


def plain_heading(heading: str) -> str:
    """`heading` as `statements` would give it."""
    return _untagged(_plain(_parser().parseInline(heading)[0]))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # Only this importer needs it, so others start sooner.

    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def _as_commonmark(page: str) -> str:
    """`page` with every kind of bullet as `-`, nothing nested, and no HTML or block markers."""
    page = _FRONT_MATTER.sub("", "\n".join(page.splitlines()))
    page = _HTML.sub(lambda tag: tag["code"] or " " * tag[0].startswith("<br"), page)
    lines = (_BLOCK_MARKER.sub("", line.strip()) for line in _LINK_KIND.sub("", page).split("\n"))
    return "\n".join(
        f"- {line[bullet.end() :]}" if (bullet := _BULLET.match(line)) else line for line in lines
    )


def _blocks(tokens: "list[Token]") -> Iterator[tuple[int, str]]:
    """The text of each block, with its level if it is a heading and otherwise 0."""
    columns: list[str] = []
    cells: list[str] = []
    for before, token in zip([*tokens[:1], *tokens], tokens, strict=False):
        text = _plain(token)
        if token.type == "table_open":
            columns = []
        elif token.type == "fence":
            yield 0, " ".join(filter(None, token.content.split("\n")))
        elif token.type == "tr_close" and cells:
            named = zip(columns, cells, strict=True)
            yield 0, "; ".join(f"{name}: {cell}" if name else cell for name, cell in named if cell)
            cells = []
        elif token.type != "inline":
            continue
        elif before.type in ("th_open", "td_open"):
            (columns if before.type == "th_open" else cells).append(text)
        else:
            # To Markdown, a sentence with a rule right below it is a heading.
            ruled_off = before.markup in ("-", "=") and text.endswith((".", "!"))
            yield int(before.tag[1]) if before.type == "heading_open" and not ruled_off else 0, text


def _plain(inline: "Token") -> str:
    """The words of a run of text. A link to the web keeps its address, and struck words go."""
    text, address, struck, literal = "", "", False, False
    for token in inline.children or ():
        if token.type in ("s_open", "s_close"):
            struck = token.type == "s_open"
        elif struck:
            continue
        elif token.type in ("text", "code_inline"):
            text += token.content
        elif token.type in ("softbreak", "hardbreak"):
            text += " "
        elif token.type == "link_open":
            address = str(token.attrs["href"])
        elif token.type == "link_close" and "://" in address and not text.endswith(address):
            text += f" ({address})"
        elif token.type in ("em_open", "em_close"):  # The stars of 2*3*4 are no emphasis.
            literal = text[-1:].isalnum() if token.type == "em_open" else literal
            text += token.markup * literal
    return text.strip()


def _untagged(text: str) -> str:
    return _WIKI_LINK.sub(r"\1", _TAG.sub("", text)).strip()
