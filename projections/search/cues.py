"""What kind of statement a text is, as far as its English words show. The index stores this."""

import re
from enum import IntFlag

from ...ledger.model.conversations import ASSISTANTS, is_message
from ...ledger.model.english.changes import reports_a_change
from ...ledger.model.english.time_mentions import tells_a_time
from ...ledger.model.results import Claim

_CHARS_READ = 5_000
_INSTRUCTION = (
    r"(?:^|[.!] )(?:please )?(?:always|never(?! mind)|from now on|don't ever|remember to)\b"
    r"|\bwhen(?:ever)? i ask\b"
)
_PREFERENCE = (
    r"\bi(?:'d| would)? (?:really |usually |much |always )?"
    r"(?:prefer|rather|like to|don't like|hate|dislike)\b|\bmy preference"
)


class Cue(IntFlag):
    """The values are stored, in `documents.cues`."""

    CHANGE = 1  # "I moved to York."
    TIME = 2  # "We went last Friday."
    INSTRUCTION = 4  # "Always give prices in euros."
    PREFERENCE = 8  # "I'd rather take the train."


def cues_of(claim: Claim) -> int:
    """Find the cues in a fact's text. An assistant's advice is no instruction or preference."""
    text, message = claim.text[:_CHARS_READ].lower().replace("\u2019", "'"), is_message(claim)
    found = {Cue.CHANGE: reports_a_change(text), Cue.TIME: message and tells_a_time(text)}
    if not message or str(claim.object["role"]).lower() not in ASSISTANTS:
        found[Cue.INSTRUCTION] = bool(re.search(_INSTRUCTION, text))
        found[Cue.PREFERENCE] = claim.type == "preference" or bool(re.search(_PREFERENCE, text))
    return sum(cue for cue, is_there in found.items() if is_there)
