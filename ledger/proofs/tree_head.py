"""A scope's main branch as a Merkle tree, and the checkpoint text that states its size and root.

https://c2sp.org/tlog-checkpoint defines the text. The leaves are the 32-byte hashes of the commits.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple, Self

from ..base.display import excerpt
from ..db.session import Session
from ..errors import Conflict
from ..store.heads import Head
from .merkle import Tree
from .signed_note import Unsound, Verifier, from_base64, to_base64

_PAGE = 20_000
_TEXT = re.compile(r"(.+)/([0-9a-f]{64})\n([1-9][0-9]{0,17})\n(.+)\n(?:.+\n)*")

# A page comes as one value, since making a Python tuple of each row would take most of the time.
_SELECT_HASHES = """
SELECT string_agg(hash, '' ORDER BY seq), string_agg(parent, '' ORDER BY seq) FROM (
    SELECT seq, hash, parent FROM everwas.commits
    WHERE scope = %(scope)s AND branch = 0 AND seq > %(start)s AND seq <= %(end)s ORDER BY seq) page
"""


class TreeHead(NamedTuple):
    """What a checkpoint says: the key's `name`, the hash of the `first` commit, and the tree."""

    name: str
    first: str
    size: int
    root: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _TEXT.fullmatch(text)
        if not found or len(root := from_base64(found[4])) != 32:
            raise Unsound("the signed note is not a checkpoint of an everwas scope")
        return cls(found[1], found[2], int(found[3]), root)

    @classmethod
    def open(cls, note: str, verifier: Verifier) -> Self:
        """Read a signed checkpoint, or raise `Unsound` unless it is the verifier's own."""
        if (head := cls.parse(verifier.open(note))).name != verifier.name:
            raise Unsound("the checkpoint's origin does not start with the name of the key")
        return head

    @property
    def origin(self) -> str:
        return f"{self.name}/{self.first}"

    @property
    def text(self) -> str:
        return f"{self.origin}\n{self.size}\n{to_base64(self.root)}\n"

    @property
    def extended(self) -> str:
        """The note for a history that has been found to extend this tree."""
        return f"the commits up to #{self.size} are those that {self.name} has signed"

    def departure(self, hashes: Iterable[bytes], tree: Tree | None = None) -> str | None:
        """Say how the chain with these hashes fails to extend this tree, or return None.

        This takes no more of `hashes` than it needs, and adds those to the empty `tree`.
        """
        tree, hashes = tree or Tree(), iter(hashes)
        if (first := next(hashes, b"")).hex() != self.first:
            return "the checkpoint is of another history: commit #1 is not the one that it names"
        tree.extend([first])
        tree.extend(islice(hashes, self.size - 1))
        if tree.size < self.size:
            return f"the log ends at #{tree.size}, and was signed up to #{self.size}"
        if tree.root() != self.root:
            return f"the log differs from the one that was signed, at #{self.size} or before"
        return None


def commit_hashes(session: Session, main: Head, start: int, end: int) -> Iterator[bytes]:
    """Yield the stored hashes of main's commits in `(start, end]`, which must form a chain."""
    last = None if start else b""
    for after in range(start, end, _PAGE):
        upto = min(after + _PAGE, end)
        [page] = session.rows(_SELECT_HASHES, main.params(start=after, end=upto))
        hashes, parents = (bytes.fromhex(column or "") for column in page)
        before = parents[:32] if last is None else last
        if len(hashes) != 32 * (upto - after) or parents != before + hashes[:-32]:
            raise Conflict(
                f"the chain of {excerpt(main.scope_name)} is broken at #{upto} or before; "
                "run `everwas verify`"
            )
        yield from (hashes[at : at + 32] for at in range(0, len(hashes), 32))
        last = hashes[-32:]
