"""The part of `Ledger` that erases in many scopes: by a pattern, or as another copy has."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...ledger.base.display import excerpt
from ...ledger.base.urls import check_postgres_url
from ...ledger.base.validation import check_name
from ...ledger.db.session import Session
from ...ledger.erasure.survey import Asked
from ...ledger.errors import Conflict, EverwasError, InvalidInput, NotFound, Unfinished
from ...ledger.lineage.impact import derived_from
from ...ledger.lineage.reads import calls_that_ask, count_queries, erase_queries, scopes_read
from ...ledger.model.commands import make_commit_metadata
from ...ledger.model.rendering import count
from ...ledger.model.results import Fact
from ...ledger.queries.many_scopes import heads_matching
from ...ledger.replication.backup import Backup
from ...ledger.replication.later_erasures import ErasedIn, counterpart, erased_in_database
from ...ledger.replication.load import erased_in_backup
from ...ledger.store.heads import BranchRef, list_scopes, read_head
from ...ledger.store.holds import list_holds
from ...ledger.writing.unit_of_work import unit_of_work
from ...projections import erase as scrub
from ...projections.git.inbound.receive import erased_in_export
from ...projections.git.remote import Remote, locate
from ..bootstrap.runtime import Runtime
from ..bootstrap.settings import Settings
from .across import AcrossScopes
from .erasure import BEYOND_REACH, Erased, ask, refuse_repeating
from .signatures import documents_arguments

_POSTGRES = re.compile(r"postgres(ql)?(\+\w+)?://|(.*\s)?(host|dbname|service|password)\s*=")


@dataclass
class ErasedAcross:
    """The receipt of an erasure in all the scopes that fit a pattern.

    Attributes:
        dry_run: Whether this is only a preview.
        searched: How many scopes were looked through.
        facts: The ids of all the erased facts.
        queries: How many recorded reads lost their query and filters.
        scopes: The receipt of each scope in which something was found, by scope.
        held: The scopes that were passed over, each with the names of its holds.
        failed: The error of each scope that could not be done, by scope.
        derived: The facts that are left, in any scope, and were derived from an erased one.
        aliases: The other names of the entities that lost one. What was said of them stays.
        not_reached: The places that an erasure cannot reach, in words.
        notes: Sentences about what was left although the caller may expect it to go.
    """

    dry_run: bool
    searched: int = 0
    facts: list[str] = field(default_factory=list)
    queries: int = 0
    scopes: dict[str, Erased] = field(default_factory=dict)
    held: dict[str, list[str]] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    derived: list[Fact] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    not_reached: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class ErasuresApplied:
    """The result of applying the erasures of another copy of the ledger.

    Attributes:
        dry_run: Whether this is only a preview.
        erased: For each scope that the other copy has, how many claims and other texts went here.
        held: The scopes that still have something to erase, each with the names of its holds.
        unknown: The scopes that the other copy does not have. It may have dropped them.
        notes: The last two, in words.
    """

    dry_run: bool
    erased: dict[str, int] = field(default_factory=dict)
    held: dict[str, list[str]] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@documents_arguments
class ErasingAcross(AcrossScopes):
    """The calls of `Ledger` that erase."""

    def erase(
        self,
        pattern: str,
        *,
        subject: str | None = None,
        mentions: str | Sequence[str] | None = None,
        dry_run: bool = False,
        step: str | None = None,
        message: str | None = None,
        actor: str | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> ErasedAcross:
        """Erase as `Memory.erase` does in each scope that fits, and pass over those under a hold.

        Give `subject`, `mentions` or both. The same call again takes up whatever was left.

        Args:
            subject: Erase all the facts of this subject.
            mentions: Erase whatever has this text, or one of these, in any letter case.
            progress: Called with each scope's name once that scope is done.

        Returns:
            One receipt, which also lists the held scopes and the facts derived from what went.

        Raises:
            InvalidInput: Nothing was asked for, or `step` or `message` repeats it.
            NotFound: No scope fits.
            Unfinished: Some scopes failed. The others are done, and the error's `report` says
                which.
        """
        asked = _asked(subject, mentions)
        meta = make_commit_metadata(self._actor(actor), step=step, message=message)
        refuse_repeating(asked, meta)
        done = ErasedAcross(bool(dry_run))
        for scope in self._written_or_only_read(check_name(pattern, "pattern"), asked, done):
            try:
                _add(done, self.scope(scope, actor=actor)._erase_as(asked, meta, done.dry_run))
            except EverwasError as error:
                if isinstance(error, Unfinished):
                    _add(done, error.report)
                if isinstance(error, Conflict) and (held := self._holds_of(scope)):
                    done.held[scope] = held
                else:
                    done.failed[scope] = str(error)
            if progress:
                progress(scope)
        done.derived = self._derived(done)
        done.not_reached += BEYOND_REACH
        done.notes += _notes_on_held(done.held)
        if done.failed:
            scope, why = next(iter(done.failed.items()))
            raise Unfinished(
                f"{count(len(done.failed), 'scope')} not done, such as {excerpt(scope)}: {why}; "
                "the same call again takes up the rest",
                done,
            )
        return done

    def apply_erasures(
        self,
        source: Remote,
        *,
        pattern: str | None = None,
        dry_run: bool = False,
        actor: str | None = None,
    ) -> ErasuresApplied:
        """Erase here what a later copy of this ledger has erased, as after loading an old backup.

        Nothing else is taken from that copy, and no hash on main changes.

        Args:
            source: The later copy: a backup's file, an export's folder or Git URL, or the Postgres
                URL of a ledger.
            pattern: Only the scopes here that fit this name or pattern. Default: all.

        Returns:
            How much went in each scope, and which scopes were held or are unknown to that copy.

        Raises:
            InvalidInput: The source cannot be read.
            NotFound: No scope fits, or the source has none of them.
        """
        theirs, actor = read_erasures(source), self._actor(actor)
        done = ErasuresApplied(bool(dry_run))
        for scope in self._names_matching(pattern):
            try:
                with unit_of_work(self._database, scope, actor) as unit:
                    _apply(unit.session, scope, theirs, actor, done)
                    if dry_run:
                        unit.abandon()
            except Conflict:
                done.held[scope] = self._holds_of(scope)
        if not (done.erased or done.held):
            raise NotFound("the source has none of these scopes, so nothing was erased")
        done.notes += _notes_on_held(done.held) + _notes_on_unknown(done.unknown)
        return done

    def _written_or_only_read(self, pattern: str, asked: Asked, done: ErasedAcross) -> list[str]:
        """Return the fitting scopes that have a history, and erase the queries of the others.

        A run may have searched a scope to which nobody has written.
        """
        with self._database.session() as session:
            written = [head.scope_name for head in heads_matching(session, pattern, self._visible)]
            read = scopes_read(session, pattern, self._visible, exact=True)
            for name in read.keys() - set(written):
                head = read_head(session, BranchRef(name))
                calls = calls_that_ask(session, head, asked.queries) if asked.queries else ()
                done.queries += count_queries(session, head, (), calls)[0]
                if calls and not done.dry_run:
                    erase_queries(session, head, (), calls)
        if not (written or read):
            raise NotFound(f"no scope fits {excerpt(pattern)}")
        return written

    def _derived(self, done: ErasedAcross) -> list[Fact]:
        """The facts that were derived from those erased, and that are left."""
        found: dict[tuple[str, str], Fact] = {}
        with self._database.session(snapshot=True) as session:
            session.lift_time_limits()
            for own in (own for own in done.scopes.values() if own.facts):
                head = read_head(session, BranchRef(own.scope))
                below = derived_from(session, head, own.facts, self._visible)
                found |= {(fact.scope, fact.id): fact for fact in below}
        going = {(own.scope, fact) for own in done.scopes.values() for fact in own.facts}
        return [found[key] for key in sorted(found.keys() - going)]

    def _names_matching(self, pattern: str | None) -> list[str]:
        with self._database.session() as session:
            if pattern is None:
                return [scope.name for scope in list_scopes(session)]
            heads = heads_matching(session, check_name(pattern, "pattern"), self._visible)
        if not heads:
            raise NotFound(f"no scope fits {excerpt(pattern)}")
        return [head.scope_name for head in heads]

    def _holds_of(self, scope: str) -> list[str]:
        with self._database.session() as session:
            return [hold.name for hold in list_holds(session, [scope])]


def _asked(subject: object, mentions: object) -> Asked:
    if subject is None and mentions is None:
        raise InvalidInput("erase: give subject, mentions or both")
    if subject is None or mentions is None:
        return ask(subject=subject, mentions=mentions)
    return ask(subject=subject) | ask(mentions=mentions)


def _add(done: ErasedAcross, own: Erased) -> None:
    """Add one scope's receipt."""
    done.searched += 1
    done.facts += own.facts
    done.queries += own.queries
    done.aliases = sorted({*done.aliases, *own.aliases})
    particular = [place for place in own.not_reached if place not in BEYOND_REACH]
    done.not_reached += (f"in {excerpt(own.scope)}, {place}" for place in particular)
    done.notes += (f"in {excerpt(own.scope)}, {note}" for note in own.notes)
    if own.facts or own.texts or own.keys or own.queries:
        done.scopes[own.scope] = own


def _notes_on_held(held: dict[str, list[str]]) -> list[str]:
    return [
        f"nothing is erased in {excerpt(scope)}, which is under {', '.join(map(excerpt, names))}; "
        "repeat this after the release"
        for scope, names in held.items()
    ]


def _notes_on_unknown(scopes: list[str]) -> list[str]:
    some = ", ".join(map(excerpt, scopes[:5])) + (", …" if len(scopes) > 5 else "")
    lacks = f"the later copy lacks {count(len(scopes), 'scope')} ({some})"
    return [f"{lacks}, so nothing is erased there; drop any that was dropped"] if scopes else []


def read_erasures(source: Remote) -> list[ErasedIn]:
    """List what is erased in a backup, an export, or the ledger at a Postgres URL."""
    if isinstance(source, str) and _POSTGRES.match(source):
        url = check_postgres_url(source, "source")
        runtime = Runtime(replace(Settings.load(url=url, workers=False), read_url=None)).checked()
        try:
            with runtime.database.session(snapshot=True) as session:
                return erased_in_database(session)
        finally:
            runtime.close()
    where = locate(source)
    if isinstance(where, Path) and not where.is_dir():
        return erased_in_backup(where)
    return [erased_in_export(where)]


def _apply(
    session: Session, scope: str, theirs: list[ErasedIn], actor: str, done: ErasuresApplied
) -> None:
    """Raises `Conflict` if the scope is under a hold and has something to erase."""
    session.set_idle_timeout("0")
    session.lift_time_limits()
    if (later := counterpart(session, scope, theirs)) is None:
        done.unknown.append(scope)
        return
    erased = scrub.follow(session, scope, later.ids) if later.ids else 0
    scrub.account(session, scope, actor)
    done.erased[scope] = erased


def apply_to_loaded(session: Session, loaded: Backup, theirs: list[ErasedIn], actor: str) -> None:
    """Apply later erasures in the transaction that loads a backup, and add to its notes."""
    done = ErasuresApplied(dry_run=False)
    try:
        for scope in loaded.scopes:
            _apply(session, scope, theirs, actor, done)
    except Conflict as error:
        raise Conflict(
            f"{error}, and nothing was loaded; load the backup alone, and then apply the erasures"
        ) from error
    if loaded.scopes and not done.erased:
        raise NotFound("the later copy has none of the backup's scopes, so nothing was loaded")
    texts = count(sum(done.erased.values()), "text")
    loaded.notes.extend([f"later erasures took {texts} from it", *_notes_on_unknown(done.unknown)])
