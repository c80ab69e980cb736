"""What a query asks for besides its words: a time, a speaker, or how things stand now.

The cues are English. A query in another language has none, and is matched by its words alone.
"""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from ...ledger.base.times import Calendar
from ...ledger.model.english.changes import asks_about_the_present
from ...ledger.model.english.time_mentions import Mention, Range, find_times
from .cues import Cue
from .tokenizer import query_spellings, query_terms, spellings

_FIRST_PERSON = re.compile(r"\b(i|me|my|mine|myself)\b", re.IGNORECASE)
# "Can you tell me" is a request, and "did you suggest" asks for the assistant's words.
_OF_THE_ASSISTANT = re.compile(
    r"\b(?:(?:did|have|had) you|you(?:'ve| have| had)? (?:\w+ed|said|told|gave|wrote|made|sent)"
    r"|your|assistant)\b",
    re.IGNORECASE,
)
_WHEN = re.compile(r"^(?:when|how long)\b|\bwh(?:at|ich) (?:year|month|day|date)\b", re.IGNORECASE)
_REQUEST = re.compile(
    r"\b(?:how (?:do|can|could|would) (?:i|we)|how to|should (?:i|we)|i should|best way"
    r"|(?:can|could|would) you(?! tell)|suggest|recommend|advice|tips|ideas|(?:help|show) me"
    r"|what are some)\b"
    r"|^(?:please|explain|write|draft|plan|give|find|make)\b",
    re.IGNORECASE,
)
_RECOLLECTION = re.compile(
    r"\b(?:did|was|were|had|have i|has|remind|summar\w+|conversations?|discuss\w*)\b", re.IGNORECASE
)
_SAYING = re.compile(
    r"\b(?:sa(?:y|ys|ying|id)|told|tell(?! me)|(?<=you )tell|sp(?:eak|oke)n?|conversations?"
    r"|(?:talk|discuss|chat|mention|ask)(?:s|t?ed|t?ing|ions?)?|br(?:ing|ought) up|c[ao]me up"
    r"|(?<=we )(?:cover(?:ed)?|go over|went over)|(?<=you )learn(?:ed|t)?)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Question:
    """A query, read at the moment `now`. `text` is what is left of it to be matched."""

    query: str
    text: str
    language: str
    now: datetime
    times: list[Mention]
    about_saying: bool  # Whether its times are when something was said, and not when it happened.

    @classmethod
    def read(cls, query: str, language: str, now: datetime, calendar: Calendar) -> "Question":
        times = find_times(query, now, calendar)
        return cls(query, query, language, now, times, bool(times and _SAYING.search(query)))

    @property
    def about_the_present(self) -> bool:
        dated = any(time.sure and time.ranges[0][1] <= self.now for time in self.times)
        return not dated and asks_about_the_present(self.query)

    @property
    def about_the_assistant(self) -> bool:
        return bool(_OF_THE_ASSISTANT.search(self.query))

    @property
    def wanted(self) -> int:
        """The `Cue`s of the statements that would help."""
        if _REQUEST.search(self.query) and not _RECOLLECTION.search(self.query):
            return Cue.INSTRUCTION | Cue.PREFERENCE
        return Cue.TIME if _WHEN.search(self.query) else 0

    @cached_property
    def words(self) -> list[tuple[str, ...]]:
        """The terms of each word that says what the question is about."""
        return query_spellings(self.text, self.language)

    @cached_property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(term for word in self.words for term in word))

    @cached_property
    def naming(self) -> frozenset[str]:
        """The terms by which the question may name a subject."""
        oneself = query_terms("user", self.language) if _FIRST_PERSON.search(self.query) else []
        return frozenset(self.terms + oneself)

    @cached_property
    def dates(self) -> dict[str, list[Range]]:
        """A term for each time, with the ranges in which a message that has the term was said."""
        each = (r for time in self.times for r in (self.ranges_of(time), time.month) if r)
        return {f"@{n}": ranges for n, ranges in enumerate(each)}

    def ranges_of(self, time: Mention) -> list[Range]:
        return time.opened(self.now) if self.about_saying else time.ranges

    def less_times(self) -> "Question":
        """Return the question without its times and words for saying, which no answer repeats."""
        text = self.text
        for time in reversed(self.times):
            text = text[: time.start] + text[time.stop :] if time.sure else text
        return replace(self, text=" ".join(_SAYING.sub("", text).split()) or self.text)

    def less(self, names: list[str]) -> str:
        """Return the text with "it" in place of these names."""
        longest_first = sorted(set(names), key=lambda name: (-len(name), name))
        pattern = rf"(?<!\w)(?:{'|'.join(re.escape(name[:200]) for name in longest_first)})(?!\w)"
        return re.sub(pattern, "it", self.text, flags=re.IGNORECASE)

    def names(self, name: str) -> bool:
        """Whether the question has all the words of `name`."""
        words = spellings(name[:200], self.language)
        return bool(words) and all(not self._all_terms.isdisjoint(word) for word in words)

    def without(self, known: set[str]) -> set[str]:
        """The terms of the words that have none of the `known` terms."""
        return {term for word in self.words if known.isdisjoint(word) for term in word}

    @cached_property
    def _all_terms(self) -> frozenset[str]:
        return self.naming.union(*spellings(self.text, self.language))
