"""The part of `Ledger` that lists recorded reads, and finds those that were wrong."""

from collections import defaultdict
from dataclasses import replace

from ...ledger.base.display import excerpt
from ...ledger.base.read_notes import tell
from ...ledger.base.times import Time
from ...ledger.base.validation import check_count, check_name
from ...ledger.db.session import Session
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.lineage.reads import Read, ReadSelection, list_reads, reads_of_facts, scopes_read
from ...ledger.lineage.scope_log import ScopeLog
from ...ledger.model.commands import premise_of
from ...ledger.model.results import Claim
from ...ledger.queries.selection import Selection
from ...ledger.store.contents import Contents
from ...ledger.store.heads import BranchRef, read_head
from ...ledger.store.log import PAGE
from ...projections.state.recheck import Rechecked, Rechecker
from .across import AcrossScopes
from .routing import on_replica
from .signatures import documents_arguments


@documents_arguments
class TracingAcross(AcrossScopes):
    """The calls of `Ledger` on what runs were shown."""

    @on_replica
    def reads(
        self,
        run: str | None = None,
        *,
        scope: str | None = None,
        fact: Claim | str | None = None,
        by_actor: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        limit: int | None = None,
        after: Read | str | None = None,
    ) -> list[Read]:
        """List what runs were shown, with one record for each call and each scope that it read.

        Args:
            run: Only the reads of this run.
            scope: Only the reads of this scope, or of those that fit this pattern.
            fact: Only the reads that showed this fact. Give its scope too, or write SCOPE:ID.
            by_actor: Only this actor's reads.
            limit: The most reads to give. Default: all.
            after: To get the next page, the last read of the page before, or its id.

        Returns:
            The recorded reads, oldest first.

        Raises:
            NotFound: No fact has that id.
        """
        last = after.id if isinstance(after, Read) else after
        only = replace(
            self._reads_by(by_actor, since, until),
            run=None if run is None else check_name(run, "run"),
            limit=None if limit is None else check_count(limit, "limit"),
            after=None if last is None else check_name(last, "after"),
        )
        with self._database.session(snapshot=True) as session:
            if fact is not None:
                return reads_of_facts(session, self._ids_of(session, fact, scope), only)
            if run is not None and scope is None and self._authority.sees_all:
                return list_reads(session, None, only)
            return list_reads(session, list(self._scopes_read(session, scope).values()), only)

    @on_replica
    def recheck(
        self, pattern: str, *, since: Time | None = None, until: Time | None = None
    ) -> list[Rechecked]:
        """List the recorded reads that were wrong, by what is known now.

        A read was wrong if it showed as active a fact that did not hold at its `valid_at`, or if it
        was a `facts` with no limit and missed one that did. A fact that was true then and changed
        later is not wrong, and an erased fact is neither wrong nor missed.

        Returns:
            Each such read, oldest first, with the ids of those facts.
        """
        only, found = replace(self._reads_by(None, since, until), limit=PAGE), list[Rechecked]()
        with self._database.session(autocommit=True) as session:
            for name, scope in self._scopes_read(session, check_name(pattern, "pattern")).items():
                recheckers, after = dict[str, Rechecker](), None
                while page := list_reads(session, [scope], replace(only, after=after)):
                    after, by_branch = page[-1].id, defaultdict[str, list[Read]](list)
                    for read in page:
                        by_branch[read.branch].append(read)
                    for branch, reads in by_branch.items():
                        if branch not in recheckers:
                            recheckers[branch] = Rechecker(session, BranchRef(name, branch))
                        found += recheckers[branch].wrong_among(reads)
        return sorted(found, key=lambda each: each.read.id)

    def _reads_by(self, actor: str | None, since: Time | None, until: Time | None) -> ReadSelection:
        window = Selection.of(self._runtime.calendar, None, actor, since, until)
        if own := self._authority.only_reads_of:
            if actor not in (None, own):
                self._authority.require_admin()
            if actor is None:
                tell(self._authority.notes(of_reads=True)[-1])
        last = window.through or window.until
        return ReadSelection(actor=own or window.actor, since=window.since, until=last)

    def _scopes_read(self, session: Session, pattern: str | None) -> dict[str, int]:
        wanted = "*" if pattern is None else check_name(pattern, "scope")
        found = scopes_read(session, wanted, self._visible, exact=pattern is not None)
        if not found and pattern is not None:
            tell(f"no scope fits {excerpt(pattern)}")
        return found

    def _ids_of(self, session: Session, fact: object, scope: str | None) -> list[tuple[int, str]]:
        """All the ids under which a read may have shown a fact, each with its scope's number."""
        named = premise_of(fact)
        if (name := named.scope or scope) is None:
            raise InvalidInput("fact: give its `scope` too, or write it as SCOPE:ID")
        if not self._visible(check_name(name, "scope")):
            raise NotFound(f"there is no fact {named.fact}")
        head = read_head(session, BranchRef(name))
        (log := ScopeLog(session, head)).load_facts(
            [whole := Contents(session, head).find(named.fact).fact]
        )
        return [
            (head.scope, each)
            for now in log.current_ids(whole)
            for each in {whole, *log.known_as(now)}
        ]
