"""Telling from English words that a text reports a change, or a question asks how things stand."""

import re

_CHANGE = (
    r"\b(?:now(?:adays)?|these days|currently|any ?more|no longer|instead|from now on|new"
    r"|moved|moving to|relocated|settled|switched|swapped|changed|replaced|traded|upgraded|updated"
    r"|started|began|joined|became|become|took up|taken up|picked up|promoted|hired|transferred"
    r"|left|quit|stopped|gave up|given up|dropped|cancell?ed|retired|sold|bought|adopted|renamed"
    r"|(?:re)?scheduled|postponed|pushed|extended|increased|decreased|raised|reduced|migrated"
    r"|(?:gone|went|up|down) (?:to|up|down|veg\w+)|broke up|got (?:a|an|married|engaged|divorced)"
    r"|just got|turned)\b"
)
_NOW = r"\b(?:now(?:adays)?|current(?:ly)?|latest|these days|at the moment|still|any ?more)\b"
_PAST = (
    r"\b(?:did|was|were|had|used to|before|previous(?:ly)?|former(?:ly)?|earlier|first|ever"
    r"|initial(?:ly)?|original(?:ly)?|back then|in the past)\b"
)
_PRESENT = r"\b(?:do|does|is|am|are|have|has)\b|\b(?:what|where|who)['\u2019]s\b|^(?:who|my) "


def reports_a_change(text: str) -> bool:
    """Whether a text has a word for a change, as "I moved to York" has."""
    return bool(re.search(_CHANGE, text.lower()))


def asks_about_the_present(question: str) -> bool:
    """Whether a question asks what is so now, and not what once was."""
    text = question.lower()
    return bool(re.search(_NOW, text) or (re.search(_PRESENT, text) and not re.search(_PAST, text)))
