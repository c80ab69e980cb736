"""Starting a scope with the declarations that were made for a pattern that it fits."""

from ..base.display import excerpt
from ..errors import Conflict
from ..model.predicates import Vocabulary
from ..store.declarations import declaring
from ..store.standing_declarations import list_standing
from .writer import Writer


def declare_standing(writer: Writer) -> None:
    """If the writer is on an empty main, commit each standing declaration that fits the scope.

    There are no writes to respell yet, so each is an empty commit.
    """
    if writer.head.seq or writer.head.branch:
        return
    vocabulary = Vocabulary()
    for each in list_standing(writer.session, writer.head.scope_name):
        joined = Vocabulary([*vocabulary.predicates, each.predicate])
        try:
            joined.refuse_shared_spellings()
        except Conflict as error:
            writer.note([f"this scope lacks a declaration for {excerpt(each.scopes)}: {error}"])
            continue
        vocabulary = joined
        writer.begin(declaring(each.actor, each.predicate))
        writer.seal()
