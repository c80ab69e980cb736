"""Finding the names that probably stand for one entity, and keeping namesakes apart.

Spellings of one name are grouped outright. A shorter or looser form of a name is grouped with the
fuller one only if it fits no other, and the facts do not speak against it. The loosest forms also
need a fact in common. The rules for titles, nicknames and companies are for English.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from ..base.canonical_json import canonical
from .conversations import is_message
from .predicates import Vocabulary, spelling_key
from .results import Claim

Words = tuple[str, ...]

_LONGEST = 100  # A longer text is no name.
_WORD = re.compile(r"^\.|(?:^-)?\d+(?:[.,:/-]\d+)*|[^\W\d_]+|[^\w\s.,'\u2019()\"-]")
_LATIN_ACCENT = re.compile("(?<=[A-Za-z])[\u0300-\u036f]+")
_ROMAN = re.compile("[ivx]+")
_TITLES = frozenset({"dr", "prof", "professor", "mr", "mrs", "ms", "miss", "sir", "the"})
_COMPANY = frozenset(
    {
        "inc",
        "incorporated",
        "corp",
        "corporation",
        "ltd",
        "limited",
        "llc",
        "plc",
        "gmbh",
        "ag",
        "co",
    }
)
_SHORT_FOR = {"incorporated": "inc", "corporation": "corp", "limited": "ltd", "professor": "prof"}
_UNLIKE = {
    "anthony": ("tony",),
    "edward": ("ted", "ned"),
    "margaret": ("peggy",),
    "rebecca": ("becky",),
    "richard": ("dick",),
    "robert": ("bob", "bobby"),
    "william": ("bill", "billy"),
}
# Unless they are declared otherwise, a subject has one value at a time of predicates such as these.
_ONE_VALUE = re.compile(
    r"\b(born|birth\w*|age|id|number|e ?mail|phone|lives ?in|address|city|country|locat\w+|founded"
    r"|headquarter\w+|works ?(at|for|as)|employer|role|title|job|occupation|department|married"
    r"|spouse|type|is a)\b"
)
# A value that more subjects than this share, such as a city, says nothing of any two of them.
_RARE = 3
_SHORTEST_MISSPELLED = 8


class Group(NamedTuple):
    """Names that are probably one, with the best first."""

    names: list[str]
    reason: str


@dataclass(eq=False)
class _Name:
    """The spellings of one name, and what is said of them."""

    words: Words
    spellings: list[str] = field(default_factory=list)
    values: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # By predicate.
    said: set[tuple[str, str]] = field(default_factory=set)


def probably_one(facts: Sequence[Claim], vocabulary: Vocabulary) -> list[Group]:
    """Group the subjects of `facts`, and the objects that are spelled as one of them."""
    return _Finder(facts, vocabulary).groups()


class _Finder:
    def __init__(self, facts: Sequence[Claim], vocabulary: Vocabulary) -> None:
        self._counts: dict[str, int] = defaultdict(int)
        self._aliased = {alias.name: alias.others for alias in vocabulary.entities.aliases}
        self._names: dict[str, _Name] = {}
        self._holders: dict[tuple[str, str], set[_Name]] = defaultdict(set)
        self._exclusive = {
            spelling_key(each.name): each.exclusive for each in vocabulary.predicates
        }
        for fact in facts:
            if fact.subject and len(fact.subject) <= _LONGEST:
                self._add(fact, fact.subject)
        for name, others in self._aliased.items():
            for other in others:  # A new spelling of an alias belongs to its entity.
                found = self._names.get(_key(_words(other)))
                if found and name not in found.spellings:
                    found.spellings.append(name)
        for value in dict.fromkeys(f.object for f in facts if isinstance(f.object, str)):
            name = self._names.get(_key(_words(value))) if len(value) <= _LONGEST else None
            if name and value not in name.spellings:
                name.spellings.append(value)

    def _add(self, fact: Claim, subject: str) -> None:
        words = _words(subject)
        name = self._names.setdefault(_key(words) or subject, _Name(words))
        name.words = max(name.words, words, key=len)
        name.spellings += [] if subject in self._counts else [subject]
        self._counts[subject] += 1
        if not is_message(fact):
            said = fact.text.replace(subject, "") if fact.object is None else fact.object
            value = _key(_words(said[:1000])) if isinstance(said, str) else canonical(said)
            predicate = spelling_key(fact.predicate or "")
            name.said.add((predicate, value))
            self._holders[predicate, value].add(name)
            if predicate and fact.object is not None:
                name.values[predicate].add(value)

    def groups(self) -> list[Group]:
        names = list(self._names.values())
        fuller: dict[_Name, dict[_Name, _Rule]] = defaultdict(dict)
        for rule in _RULES:
            for short, full in _pairs(names, rule):
                fuller[short].setdefault(full, rule)
        members: dict[_Name, list[_Name]] = {name: [name] for name in names}
        reasons: dict[_Name, list[str]] = defaultdict(list)
        leader = {name: name for name in names}
        # The fuller names are settled first, so that "Bob" fits "Bob Smith" and "Robert Smith".
        for short in sorted(fuller, key=lambda name: (-len(name.words), -len(_key(name.words)))):
            heads = {leader[full]: rule for full, rule in fuller[short].items()}
            if len(heads) == 1 and leader[short] is short:
                [(head, rule)] = heads.items()
                if head is not short and self._may_join(members[short], members[head], rule):
                    leader |= dict.fromkeys(members[short], head)
                    members[head] += members.pop(short)
                    reasons[head] += [*reasons.pop(short, ()), rule.reason]
        groups = (self._group(same, reasons[head]) for head, same in members.items())
        return sorted(group for group in groups if len(group.names) > 1)

    def _may_join(self, some: list[_Name], others: list[_Name], rule: "_Rule") -> bool:
        pairs = [(a, b) for a in some for b in others]
        if any(self._are_two(a, b) for a, b in pairs):
            return False
        shared = (said for a, b in pairs for said in a.said & b.said)
        return not rule.needs_a_fact or any(len(self._holders[said]) <= _RARE for said in shared)

    def _are_two(self, a: _Name, b: _Name) -> bool:
        """Whether one is linked to the other, or they differ where each can have only one value."""
        linked = any(
            value == _key(other.words) for one, other in ((a, b), (b, a)) for _, value in one.said
        )
        single = (
            predicate
            for predicate in a.values.keys() & b.values.keys()
            if self._exclusive.get(predicate, bool(_ONE_VALUE.search(predicate)))
        )
        return linked or any(a.values[each].isdisjoint(b.values[each]) for each in single)

    def _group(self, same: list[_Name], reasons: list[str]) -> Group:
        def rank(spelling: str) -> tuple[object, ...]:
            written = spelling != spelling.lower(), " " in spelling and "," not in spelling
            first = spelling in self._aliased, spelling in same[0].spellings
            return *first, *written, self._counts.get(spelling, 0), not spelling.isupper(), spelling

        if any(len(name.spellings) > 1 for name in same):
            reasons = ["one name, apart from case, accents, spacing or punctuation", *reasons]
        spellings = {spelling for name in same for spelling in name.spellings}
        return Group(sorted(spellings, key=rank, reverse=True), "; ".join(dict.fromkeys(reasons)))


def _words(name: str) -> Words:
    """A name's words, numbers and symbols. `Smith, Ann` is read as `Ann Smith`."""
    last, comma, first = name.partition(", ")
    if comma and last.isalpha() and first.replace(" ", "").rstrip(".").isalpha():
        suffix = first.casefold().rstrip(".") in {*_COMPANY, "jr", "sr"}
        name = name if suffix else f"{first} {last}"
    plain = unicodedata.normalize("NFC", _LATIN_ACCENT.sub("", unicodedata.normalize("NFKD", name)))
    words: list[str] = _WORD.findall(plain.casefold().removeprefix("@").replace("&", " and "))
    return tuple(_SHORT_FOR.get(word, word) for word in words)


def _key(words: Words) -> str:
    """What a name's spellings share. Numbers stay apart, so `1 12` is not `11 2`."""
    return "".join(word if word.isalpha() else f" {word} " for word in words)


class _Rule(NamedTuple):
    """One way in which a name may stand for a fuller one.

    `looser` gives the keys under which a name can be found, and `asks` those that a name looks for.
    """

    reason: str
    looser: Callable[[Words], Iterable[object]]
    asks: Callable[[Words], Iterable[object]] = lambda words: [words]
    needs_a_fact: bool = False


def _pairs(names: list[_Name], rule: _Rule) -> Iterator[tuple[_Name, _Name]]:
    found: dict[object, list[_Name]] = defaultdict(list)
    for name in names:
        for key in rule.looser(name.words):
            found[key].append(name)
    for name in names:
        for key in rule.asks(name.words):
            # A few are enough to show that the name is ambiguous.
            yield from ((name, full) for full in found.get(key, [])[:20] if full is not name)


def _is_personal(words: Words) -> bool:
    plain = all(word.isalpha() for word in words) and _COMPANY.isdisjoint(words)
    plain = plain and not (words and (_ROMAN.fullmatch(words[-1]) or words[-1] in ("jr", "sr")))
    return 2 <= len(words) <= 4 and plain and words[0] not in _TITLES


def _without_title(words: Words) -> Iterator[Words]:
    if len(words) > 1 and words[0] in _TITLES and (len(words) > 2 or words[0] == "the"):
        yield words[1:]
    if len(words) > 1 and words[-1] in _COMPANY:
        yield words[:-1]


def _with_initials(words: Words) -> Iterator[Words]:
    if _is_personal(words):
        first, *middle, last = words
        if len(first) > 1:
            yield first[0], *middle, last
        if len(middle) == 1 and middle[0] not in ("and", "of"):
            yield first, middle[0][0], last
            if len(middle[0]) == 1 or _is_given_name(middle[0]):
                yield first, last


def _with_nickname(words: Words) -> Iterator[Words]:
    if _is_personal(words):
        yield from ((nickname, *words[1:]) for nickname in _short_for(words[0]))


def _one_word_of(words: Words) -> Iterator[Words]:
    if _is_personal(words):
        yield from ((word,) for word in (words[0], words[-1], *_short_for(words[0])))
        yield from ((title, words[-1]) for title in _TITLES)
    elif len(words) == 1:
        yield from ((nickname,) for nickname in _short_for(words[0]))
    if len(initials := [w[0] for w in words if w not in ("of", "and", "the", "for")]) > 2:
        yield ("".join(initials),)


def _slips(words: Words) -> Iterator[str]:
    """The name with one letter left out, or with two swapped that are out of order."""
    text = " ".join(words)
    numbered = any(not word.isalpha() or _ROMAN.fullmatch(word) for word in words)
    if len(text) >= _SHORTEST_MISSPELLED and not numbered:
        # A word's first and last letters tell too many names apart, such as Paul and Paula.
        for at in (n for n in range(1, len(text) - 1) if text[n - 1 : n + 2].isalpha()):
            yield text[:at] + text[at + 1 :]
            if text[at] < text[at + 1]:
                yield text[:at] + text[at + 1] + text[at] + text[at + 2 :]


@cache
def _nicknames() -> Mapping[str, Iterable[str]]:
    from nicknames import NickNamer  # It reads its table when it is made.

    return NickNamer().nickname_lookup


def _short_for(name: str) -> list[str]:
    """A given name's nicknames. The table also has rare ones, such as Bill for Robert."""
    known = (each for each in _nicknames().get(name, ()) if len(each) < len(name))
    return [n for n in known if n[0] == name[0] or n in name or n in _UNLIKE.get(name, ())]


def _is_given_name(word: str) -> bool:
    return word in _nicknames()


_RULES = [
    _Rule("one name, with and without a title or a company's form", _without_title),
    _Rule("an initial or a middle name, which fits no other name", _with_initials),
    _Rule("a nickname with the same surname, which fits no other name", _with_nickname),
    _Rule(
        "a short form that fits no other name, and a fact in common",
        _one_word_of,
        needs_a_fact=True,
    ),
    _Rule(
        "a slip of one letter, and a fact in common",
        _slips,
        lambda words: [" ".join(words)],
        needs_a_fact=True,
    ),
]
