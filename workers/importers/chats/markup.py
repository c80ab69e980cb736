"""Remove from a chat message the markers that its app never displayed as text."""

import html
import json
import re

# A ChatGPT widget is a name and its arguments, enclosed and separated by private-use characters.
_WIDGET = re.compile("([ \t]?)\ue200([^\ue200\ue201]*)\ue201")
_BROKEN_WIDGET = re.compile("[ \t]?\ue200\\w*(?:\ue202[\\w-]*)*|\ue202turn\\d+\\w+|[\ue201-\ue206]")
_HIDDEN = re.compile(
    r"""
      ```\s{0,4}This\ block\ is\ not\ supported\ on\ your\ current\ device\ yet\.\s{0,4}```\n?
    | (?P<code>```.*?(?:```|\Z)|`[^`\n]+`)
    | <(?P<tag>antThinking|think|thinking)>(?:(?!<(?P=tag)>).)*?</(?P=tag)>\s*
    | </?(?:antArtifact|(?:antml:)?cite)\b[^<>]*>
    | <\|(?:im_end|endoftext|eot_id|end)\|> | </s>\Z
    | ^:::(?:[\w-]+(?:\{[^\n]*\})?)?[ ]*$\n?
    | [ ]?(?:
          【[^【】\n]*†[^【】\n]*】
        | (?:&\#8203;|\u200b)?:{1,2}contentReference\[oaicite:\d+\]\{index=\d+\}
        | :chatgpt-content-reference\{[^{}\n]*\}
        | \[oaicite:\d+\]
        | (?:file)?cite(?:turn\d+[a-z]+\d+)+
        | \{\{file:file[-_]\w+\}\}
    )
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_RENDERED_PAGE = re.compile(r'<div class="[^"<>]*\bmarkdown\b')
_LINE_END = re.compile(r"</(?:p|li|pre|tr|h\d)>|<br ?/?>")
_TAG = re.compile(r"<button\b[^<>]*>(?:[^<]|<(?!/?button))*</button>|<[^<>]*>")


def shown_text(text: str, role: str) -> str:
    """Return `text` as its reader saw it. Markdown, code and what a user typed are kept."""
    text = _BROKEN_WIDGET.sub("", _WIDGET.sub(_widget_words, text)).strip()
    if role != "assistant":
        return text
    # ShareGPT's own site stored each reply as the HTML of the page.
    if _RENDERED_PAGE.match(text):
        text = html.unescape(_TAG.sub("", _LINE_END.sub("\n", text)))
    return _HIDDEN.sub(lambda match: match["code"] or "", text).strip()


def _widget_words(match: re.Match[str]) -> str:
    """Return the words that a widget adds to its sentence, such as a name or a link's label.

    A citation or a gallery adds none.
    """
    name, *arguments = match[2].split("\ue202")
    if not arguments or not (name.endswith("entity") or name in ("url", "link_title", "video")):
        return ""
    words = arguments[0]
    # An entity is a JSON list of its kind, its name and perhaps a description.
    if words.startswith("["):
        try:
            words = str(json.loads(words)[:2][-1])
        except (ValueError, IndexError, RecursionError):
            return ""
    if arguments[-1] != words and arguments[-1].startswith(("http://", "https://")):
        words += f" ({arguments[-1]})"
    return match[1] + words
