"""Checking each thing that a model proposes against the source, and turning it into a write."""

import re
import unicodedata
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from ...ledger.durations import passing_state, speaks_of_now_or_later, speaks_of_past
from ...ledger.errors import InvalidInput
from ...ledger.messages import Turn
from ...ledger.requests import Request, make_request
from ...ledger.rules.state import Op
from ...ledger.times import Calendar
from ...ledger.values import as_text, check_json, excerpt
from ...ledger.vocabulary import Vocabulary
from ...ledger.words import Claim
from ...projections.search.terms import query_terms, terms
from .dates import read_end, read_start
from .prompt import OPS, Question

_MARKS = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


@dataclass(frozen=True)
class Proposed:
    """A write that the source supports. `named` may come from an earlier item."""

    item: Any
    request: Request
    named: Claim | None
    caveats: list[str]


@dataclass(frozen=True)
class Checker:
    actor: str
    said_at: datetime
    model: str
    calendar: Calendar
    language: str
    vocabulary: Vocabulary

    def check(self, item: Any, question: Question) -> Proposed:
        """Raises `InvalidInput`, with the reason, for an item that is to be rejected."""
        if not isinstance(item := check_json(item, "item"), dict) or item.get("op") not in OPS:
            raise InvalidInput(f"its op is not one of {', '.join(OPS)}")
        given = {name: v for name, v in item.items() if v is not None and v not in ("", "null")}
        kind, named = item["op"], None
        if kind != "new" and not (named := question.known.get(str(given.get("fact")))):
            raise InvalidInput(f"it names a fact that was not shown, {excerpt(given.get('fact'))}")
        turn, quote = _find(given.get("quote"), question)
        said_at = turn.said_at or self.said_at
        op: Op = "remember" if kind in ("new", "reconfirm") else kind
        arguments: dict[str, Any] = {"fact": named, "said_at": said_at}
        caveats: list[str] = []
        start, end = self._dates(given, turn, quote, said_at, caveats)

        if kind == "end":
            arguments["at"] = start or end
        else:
            arguments |= {"valid_from": start, "valid_to": end}
            if named and kind == "reconfirm":
                self._require_support(
                    named.text if named.object is None else named.object, turn, question
                )
            else:
                arguments |= self._claim(given, named, turn, question)
                sure = given.get("confidence", 0)
                if type(sure) not in (int, float) or not 0 <= sure <= 1:
                    caveats.append(
                        f"kept without its confidence, {excerpt(arguments.pop('confidence'))}"
                    )
        request = make_request(op, self.actor, self.calendar, arguments)
        basis = {"quote": quote, "model": self.model}
        return Proposed(item, replace(request, basis=basis), named, caveats)

    def _claim(
        self, given: dict[str, Any], named: Claim | None, turn: Turn, question: Question
    ) -> dict[str, Any]:
        claim = {name: given.get(name) for name in ("subject", "predicate", "object", "text")}
        if claim["object"] is None and claim["text"] is None:
            raise InvalidInput("it has neither an object nor a text")
        self._require_support(
            claim["text"] if claim["object"] is None else claim["object"], turn, question
        )
        subject = claim["subject"]
        if isinstance(subject, str):
            speakers = (turn.speaker for turn in question.turns)
            shown = (each.subject for each in question.known.values() if each.subject)
            known = {_plain(name): name for name in (*speakers, *question.subjects, *shown)}
            subject = turn.speaker if _plain(subject) in ("i", "me") else known.get(_plain(subject))
            if subject is None:
                everything = " ".join(turn.text for turn in question.turns)
                if not self._shares_words(str(claim["subject"]), everything):
                    raise InvalidInput(f"the source does not mention {excerpt(claim['subject'])}")
        kind = given.get("type")
        spelling = claim["predicate"] or (named and named.predicate)
        declared = self.vocabulary.find(spelling) if isinstance(spelling, str) else None
        return claim | {
            "subject": subject or claim["subject"],
            "exclusive": given.get("exclusive") is True and declared is None,
            "type": kind if isinstance(kind, str) and kind in question.types else None,
            "confidence": given.get("confidence"),
            "metadata": turn.metadata or None,
        }

    def _require_support(self, value: Any, turn: Turn, question: Question) -> None:
        """An answer such as "Yes, since May" leans on the message before it."""
        at, text = question.turns.index(turn), as_text(value)
        around = " ".join(each.text for each in question.turns[max(0, at - 1) : at + 1])
        if text.lower() not in ("true", "false", "yes", "no") and not self._shares_words(
            text, around
        ):
            raise InvalidInput(f"the quoted message does not mention {excerpt(text)}")

    def _shares_words(self, text: str, source: str) -> bool:
        """Whether `source` has at least half of the telling words of `text`."""
        wanted = {term for term in query_terms(text, self.language) if term[0] != "@"} - {"user"}
        found = wanted & set(terms(source, self.language))
        return _plain(text) in _plain(source) or (bool(found) and 2 * len(found) >= len(wanted))

    def _dates(
        self, given: dict[str, Any], turn: Turn, quote: str, said_at: datetime, caveats: list[str]
    ) -> tuple[datetime | None, datetime | None]:
        zone, past = self.calendar.zone, given.get("past")
        if not isinstance(past, bool):
            past = speaks_of_past(quote) or not speaks_of_now_or_later(quote)
        phrases = {name: str(given[name]) for name in ("from", "until") if name in given}
        said = {
            name: phrase for name, phrase in phrases.items() if _plain(phrase) in _plain(turn.text)
        }
        start = end = None
        if phrase := said.get("from"):
            start = read_start(phrase, said_at, zone, past=past)
        if phrase := said.get("until"):
            # A length in the past, with no start, says nothing of when it ended.
            if start or not (past and phrase.lower().startswith("for")):
                end = read_end(phrase, start or said_at, said_at, zone, past=past and not start)
            if end and not start and end <= said_at and given["op"] != "end":
                raise InvalidInput(f"it was over by {excerpt(phrase)}, and has no start")
            end = end if end and (not start or end > start) else None
        elif not phrases and given["op"] != "end" and (length := passing_state(quote)):
            end = said_at + length
        for name, moment in (("from", start), ("until", end)):
            if name in phrases and moment is None:
                why = "gives no date" if name in said else "is not in the message"
                caveats.append(f"kept without its date: {excerpt(phrases[name])} {why}")
        return start, end


def _find(quote: object, question: Question) -> tuple[Turn, str]:
    """The turn that has these words, and the words as it has them."""
    words = _plain(quote).strip("\"' .").split() if isinstance(quote, str) else []
    if not any(character.isalnum() for word in words for character in word):
        raise InvalidInput("it quotes nothing")
    pattern = re.compile(r"\s+".join(map(re.escape, words)), re.IGNORECASE)
    for turn in question.sources:
        text = unicodedata.normalize("NFC", turn.text)
        if found := pattern.search(text.translate(_MARKS)):
            return turn, text[found.start() : found.end()]
    raise InvalidInput("the source does not have the quoted words")


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(_MARKS).lower().split())
