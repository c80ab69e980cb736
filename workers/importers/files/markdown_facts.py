"""Split a page of Markdown notes into statements, as plain text without markup."""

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
    """One statement of a page.

    Attributes:
        heading: The nearest heading above the statement, not counting the page's title.
        text: The statement as plain text.
        pinned: Whether the statement or a heading above it has DiffMem's `[ALWAYS_LOAD]` tag.
        done: Whether a task's checkbox is ticked, or None if there is no checkbox.
    """

    heading: str | None
    text: str
    pinned: bool
    done: bool | None


def statements(page: str) -> Iterator[Statement]:
    """Yield a statement for each bullet, paragraph, block of code and table row of `page`."""
    headings: list[tuple[int, str]] = []
    for level, block in _blocks(_parser().parse(_as_commonmark(page))):
        if level:
            headings = [*(each for each in headings if each[0] < level), (level, block)]
            continue
        under = [_untagged(title) for depth, title in headings if depth > 1]
        box = _CHECKBOX.match(block)
        text = _untagged(block[box.end() if box else 0 :])
        says_something = any(unicodedata.category(c)[0] not in "PZ" and c != "=" for c in text)
        # The section of this name is DiffMem's search index, which holds no facts.
        if says_something and "SEMANTIC INDEX" not in under:
            pinned = _PIN in block or any(_PIN in title for _, title in headings)
            yield Statement(
                under[-1] or None if under else None, text, pinned, box and box[1] != " "
            )


def plain_heading(heading: str) -> str:
    """Strip the markup from `heading`, as `statements` does."""
    return _untagged(_plain(_parser().parseInline(heading)[0]))


@cache
def _parser() -> "MarkdownIt":
    # The import is deferred because only this importer needs it, and it slows every start.
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def _as_commonmark(page: str) -> str:
    """Rewrite `page` with `-` for every kind of bullet, and no nesting, HTML or block markers."""
    page = _FRONT_MATTER.sub("", "\n".join(page.splitlines()))
    page = _HTML.sub(lambda tag: tag["code"] or " " * tag[0].startswith("<br"), page)
    lines = (_BLOCK_MARKER.sub("", line.strip()) for line in _LINK_KIND.sub("", page).split("\n"))
    return "\n".join(
        f"- {line[bullet.end() :]}" if (bullet := _BULLET.match(line)) else line for line in lines
    )


def _blocks(tokens: "list[Token]") -> Iterator[tuple[int, str]]:
    """Yield each block's heading level, or 0 if it is no heading, and its text."""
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
            # Markdown takes a sentence with a rule right below it for a heading, which its author
            # did not mean.
            ruled_off = before.markup in ("-", "=") and text.endswith((".", "!"))
            yield int(before.tag[1]) if before.type == "heading_open" and not ruled_off else 0, text


def _plain(inline: "Token") -> str:
    """Return the text of an inline token, with web links' addresses and without struck words."""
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
        # Stars inside a word, as in 2*3*4, are kept as text.
        elif token.type in ("em_open", "em_close"):
            literal = text[-1:].isalnum() if token.type == "em_open" else literal
            text += token.markup * literal
    return text.strip()


def _untagged(text: str) -> str:
    """Remove DiffMem's tags from `text`, and replace each wiki link with its label."""
    return _WIKI_LINK.sub(r"\1", _TAG.sub("", text)).strip()
