"""Finding how a scope spells a subject."""

import json

from ..db.session import Session
from ..model.identity import name_key
from .heads import Head

_SPELLED_OTHERWISE = """
SELECT (SELECT true FROM everwas.claims WHERE scope = %(scope)s AND subject_key = %(key)s::uuid
        ORDER BY predicate_key LIMIT 1),
       everwas.spelled_otherwise(%(scope)s, %(key)s::uuid, %(key)s::uuid)
"""


def known_spelling(session: Session, head: Head, subject: str) -> str | None:
    """`subject` if the scope has it, or else one that differs only in case, spaces, - or _."""
    [(known, other)] = session.rows(_SPELLED_OTHERWISE, head.params(key=name_key(subject)))
    return subject if known else other and json.loads(other)["subject"]
