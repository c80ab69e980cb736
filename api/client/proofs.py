"""The part of `Memory` that checks the history, and signs it for those who have no database."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput
from ...ledger.format.hash_chain import Verification
from ...ledger.model.commands import fact_reference
from ...ledger.model.results import Claim
from ...ledger.proofs.fact_proof import prove
from ...ledger.proofs.signing import SigningKey, signing_key
from ...ledger.queries.points import Point
from ...ledger.store.heads import MAIN, Head, no_such_scope, read_head
from ...projections.verify import Against, verify_scope
from .base import MemoryBase
from .signatures import documents_arguments


@documents_arguments
class Proving(MemoryBase):
    """The calls of `Memory` that verify, and those that take a private key."""

    def verify(
        self,
        *,
        against: Against | None = None,
        verifier: str | PathLike[str] | None = None,
        allow_drops: bool = False,
    ) -> Verification:
        """Recompute the hash chain, every digest and the projections.

        On main, this covers all the scope's branches.

        Returns:
            Whether all is sound, and if not, the first fault. A fault raises no error.

        Raises:
            InvalidInput: `against` cannot be read.
        """
        projections = self._runtime.registry.projections.values()
        found = verify_scope(
            self._database, self._address, projections, against, verifier, bool(allow_drops)
        )
        if found.ok and not (found.commits or found.notes or self._exists()):
            found.notes.append(no_such_scope(self._address.scope))
        return found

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
