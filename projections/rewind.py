"""Taking a branch's projections back to a commit, when the later ones have been set aside."""

from ..ledger.db.session import Session
from ..ledger.store.heads import END_OF_LOG, Head
from .base import BUILT, Listing, hold_builders
from .search.vectors import table_to_write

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
}
_VECTOR_STEPS = [
    f"DELETE FROM {{}} WHERE {BUILT} AND doc > %(doc)s",
    _BACK.format(
        f"""checkpoint = least(checkpoint, %(doc)s),
        items = (SELECT count(*) FROM {{}} WHERE {BUILT}),
        refused = refused - ARRAY (
            SELECT doc FROM jsonb_object_keys(refused) doc WHERE doc::integer > %(doc)s)"""
    ),
]


def rewind(session: Session, head: Head, seq: int) -> None:
    """Every build of every model is kept, so nothing up to `seq` is embedded again."""
    hold_builders(session, head)
    listed = Listing(session)
    kept = (
        session.value(_KEPT_DOCUMENTS, build.params(head, seq=seq))
        for build in listed.of(head, "keywords")
    )
    doc = max(kept, default=0)
    for projection, statements in _STEPS.items():
        for build in listed.of(head, projection):
            for statement in statements:
                session.rows(statement, build.params(head, seq=seq, doc=doc))
    for build in listed.of(head, "vectors"):
        table = table_to_write(session, head, build)
        for statement in _VECTOR_STEPS:
            session.rows(statement.format(table), build.params(head, doc=doc))
