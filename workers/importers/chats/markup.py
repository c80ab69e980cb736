"""Taking out of a chat's text the markers that its app never showed as text."""

import html
import json
import re

# ChatGPT's widgets: a name and its arguments, between and apart by private-use characters.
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
    """`text` as its reader saw it. Markdown stays, and so do code and what a user typed."""
    text = _BROKEN_WIDGET.sub("", _WIDGET.sub(_widget_words, text)).strip()
    if role != "assistant":
        return text
    if _RENDERED_PAGE.match(text):  # ShareGPT's own site kept each reply as the page's HTML.
        text = html.unescape(_TAG.sub("", _LINE_END.sub("\n", text)))
    return _HIDDEN.sub(lambda match: match["code"] or "", text).strip()


def _widget_words(match: re.Match[str]) -> str:
    """A name or a link's label is part of the sentence. A citation or a gallery is not."""
    name, *arguments = match[2].split("\ue202")
    if not arguments or not (name.endswith("entity") or name in ("url", "link_title", "video")):
        return ""
    words = arguments[0]
    if words.startswith("["):  # Its kind, its name, and perhaps a description.
        try:
            words = str(json.loads(words)[:2][-1])
        except (ValueError, IndexError, RecursionError):
            return ""
    if arguments[-1] != words and arguments[-1].startswith(("http://", "https://")):
        words += f" ({arguments[-1]})"
    return match[1] + words
