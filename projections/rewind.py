"""Taking a branch's projections back to a commit, when the later ones have been set aside."""

from ..ledger.database import Session
from ..ledger.heads import END_OF_LOG, Head
from ..ledger.log import HERE
from .builds import BUILT, hold_builders

_BUILDS = f"SELECT build, projection FROM everwas.builds WHERE {HERE}"
_KEPT_DOCUMENTS = (
    f"SELECT coalesce(max(doc), 0) FROM everwas.documents WHERE {BUILT} AND seq <= %(seq)s"
)
_BACK = f"UPDATE everwas.builds SET {{}} WHERE {BUILT}"
_STEPS = {
    "state": [
        f"DELETE FROM everwas.state_facts WHERE {BUILT} AND seq > %(seq)s",
        f"DELETE FROM everwas.state_periods WHERE {BUILT} AND known_from > %(seq)s",
        f"""UPDATE everwas.state_periods SET known_to = {END_OF_LOG}
            WHERE {BUILT} AND known_to > %(seq)s AND known_to < {END_OF_LOG}""",
        _BACK.format("checkpoint = least(checkpoint, %(seq)s)"),
    ],
    "keywords": [
        f"DELETE FROM everwas.documents WHERE {BUILT} AND doc > %(doc)s",
        f"DELETE FROM everwas.postings WHERE {BUILT} AND doc > %(doc)s",
        f"DELETE FROM everwas.confirmations WHERE {BUILT} AND seq > %(seq)s",
        _BACK.format("checkpoint = least(checkpoint, %(seq)s), items = least(items, %(doc)s)"),
    ],
    "vectors": [
        f"DELETE FROM everwas.vectors WHERE {BUILT} AND doc > %(doc)s",
        _BACK.format(
            "checkpoint = least(checkpoint, %(doc)s), "
            f"items = (SELECT count(*) FROM everwas.vectors WHERE {BUILT})"
        ),
    ],
}


def rewind(session: Session, head: Head, seq: int) -> None:
    """Every build of every model is kept, so nothing up to `seq` is embedded again."""
    hold_builders(session, head)
    builds = session.rows(_BUILDS, head.params())
    kept = (
        session.value(_KEPT_DOCUMENTS, head.params(build=build, seq=seq)) for build, _ in builds
    )
    doc = max(kept, default=0)
    for build, projection in builds:
        for statement in _STEPS[projection]:
            session.rows(statement, head.params(build=build, seq=seq, doc=doc))
