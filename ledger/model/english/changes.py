"""Telling from English words that a text reports a change, or a question asks how things stand."""

import re

_REPORT_CHARS = 200  # A longer text has a word for a change by chance.
_CHANGE = (
    r"\b(?:now(?:adays)?|these days|currently|any ?more|no longer|instead|from now on|new"
    r"|moved|moving to|relocated|settled|switched|swapped|changed|replaced|traded|upgraded|updated"
    r"|started|began|joined|became|become|took up|taken up|picked up|promoted|hired|transferred"
    r"|left|quit|stopped|gave up|given up|dropped|cancell?ed|retired|sold|bought|adopted|renamed"
    r"|(?:re)?scheduled|postponed|pushed|extended|increased|decreased|raised|reduced|migrated"
    r"|(?:gone|went|up|down) (?:to|up|down|veg\w+)|broke up|got (?:a|an|married|engaged|divorced)"
    r"|just got|turned)\b"
)
# A question, or the rest of a clause that is denied or only imagined.
_UNREAL = (
    r"(?:^|(?<=[.!?]))[^.!?]*\?"
    r"|\b(?:(?:have|has|had)(?:n['\u2019]t| not)|never|almost|nearly|if|wish|might)\b[^.,;!?]*"
)
_OTHERS = (
    "sister|brother|mother|father|mum|mom|dad|parents|son|daughter|cousin|aunt|uncle|friend"
    "|neighbou?r|colleague|coworker|boss|ex"
)
_NO_NAME = "We|It|They|He|She|You|The|This|That|Just|Have|Finally|Recently|Now|Then|Also"
_PERSON = (
    rf"(?:[Mm]y|[Oo]ur|\w+['\u2019]s) (?:\w+ )?(?P<role>{_OTHERS})\b"
    rf"|(?!(?:{_NO_NAME})\b)(?P<name>[A-Z][a-z]+) (?:just |now |has )?"
    r"(?:\w+ed|bought|became|left|quit|got|lives|works)\b"
)
_NOW = r"\b(?:now(?:adays)?|current(?:ly)?|latest|these days|at the moment|still|any ?more)\b"
_PAST = (
    r"\b(?:did|was|were|had|used to|before|previous(?:ly)?|former(?:ly)?|earlier|first|ever"
    r"|initial(?:ly)?|original(?:ly)?|back then|in the past)\b"
)
_PRESENT = r"\b(?:do|does|is|am|are|have|has)\b|\b(?:what|where|who)['\u2019]s\b|^(?:who|my) "


def reports_a_change(text: str) -> bool:
    """Whether a text is a short report of a change, as "I moved to York" is."""
    if len(text) > _REPORT_CHARS or not re.search(_CHANGE, lower := text.lower()):
        return False
    return bool(re.search(_CHANGE, re.sub(_UNREAL, "", lower)))


def is_about_another(text: str, known: str) -> bool:
    """Whether a text starts with a person, such as "my sister" or "Bo", whom `known` lacks."""
    found = re.match(_PERSON, text[:_REPORT_CHARS])
    person = found and (found["role"] or found["name"]).lower()
    return bool(person) and person not in re.findall(r"\w+", known.lower())


def asks_about_the_present(question: str) -> bool:
    """Whether a question asks what is so now, and not what once was."""
    text = question.lower()
    return bool(re.search(_NOW, text) or (re.search(_PRESENT, text) and not re.search(_PAST, text)))
