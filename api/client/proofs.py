"""The part of `Memory` that signs: checkpoints and proofs for those who have no database."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput
from ...ledger.model.commands import fact_reference
from ...ledger.model.results import Claim
from ...ledger.proofs.fact_proof import prove
from ...ledger.proofs.signing import SigningKey, signing_key
from ...ledger.queries.points import Point
from ...ledger.store.heads import MAIN, Head, read_head
from .base import MemoryBase
from .signatures import documents_arguments


@documents_arguments
class Proving(MemoryBase):
    """The calls of `Memory` that take a private key."""

    def checkpoint(
        self, *, sign: str | PathLike[str], record: str | PathLike[str] | None = None
    ) -> str:
        """Sign the size and root of the Merkle tree of main's commits.

        This signs the hashes as they are stored. It is `verify` that recomputes them.

        Returns:
            A C2SP checkpoint, to `verify` the ledger or an export against. It names no scope.

        Raises:
            InvalidInput: The key or its record cannot be used, or this memory is not on main.
            NotFound: Main has no commit.
            Conflict: Main does not extend what the key has signed for it before.
        """
        with self._signing(sign, record) as (key, session, main):
            return key.sign_head(session, main)

    def prove(
        self,
        fact: Claim | str,
        *,
        sign: str | PathLike[str],
        commit: Point | None = None,
        record: str | PathLike[str] | None = None,
    ) -> str:
        """Make a file that shows, offline, that a fact was recorded, by whom and when.

        It has the fact's words and its commit's hashed lines, with their ids, dates, actors and
        steps. It has no other content, and does not show that the fact still holds.

        Args:
            commit: The commit whose write of the fact to prove. Default: the first on main.

        Returns:
            The text of the proof, for `verify_proof`.

        Raises:
            NotFound: No write on main states the fact, or the fact has been erased.
            Conflict: Main does not extend what the key has signed for it before.
        """
        prefix = fact_reference(fact)
        seq = None if commit is None else self._seq_of(commit, "commit")
        with self._signing(sign, record) as (key, session, main):
            return prove(session, main, prefix, seq, key)

    @contextmanager
    def _signing(self, sign: object, record: object) -> Iterator[tuple[SigningKey, Session, Head]]:
        if self._address.branch != MAIN:
            raise InvalidInput("sign: only main is signed, so call this on main")
        with signing_key(sign, record) as key, self._database.session(snapshot=True) as session:
            session.lift_time_limits()
            yield key, session, read_head(session, self._address)
