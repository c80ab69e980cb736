"""Carrying out retention policies. Each pass is an ordinary erasure, with a commit of its own."""

import logging
import threading
from collections.abc import Sequence
from datetime import timedelta

from ..ledger.db.pool import Database
from ..ledger.db.session import Session
from ..ledger.erasure.ages import Cutoffs, ago
from ..ledger.erasure.survey import Asked
from ..ledger.erasure.targets import ErasurePlanner, ErasureSet
from ..ledger.errors import Conflict, EverwasError, NotFound
from ..ledger.lineage.reads import age_out
from ..ledger.model.commands import CommitMetadata
from ..ledger.model.custody import Retention
from ..ledger.store.heads import BranchRef, Head, read_head
from ..ledger.store.holds import refuse_if_held
from ..ledger.store.retention import list_policies, note_attempt, scopes_with_policy
from ..projections import erase as scrub
from .job_locks import job_lock

RETENTION = "retention"  # The name of the job, and the actor and step of its commits.
_AT_ONCE = 2_000  # An erasure holds the scope's lock for a time that grows with what it takes.
_LONGEST_REST = timedelta(hours=1)
_REST_AFTER_FAILURE = timedelta(minutes=1)
_MAY_ERASE = "SELECT has_table_privilege('everwas.erased', 'INSERT')"

log = logging.getLogger("everwas")


def keep(database: Database, stop: threading.Event, look_seconds: float) -> None:
    """Carry out each policy whenever it is due, until `stop` is set."""
    while not stop.wait(look_seconds):
        try:
            with database.session(autocommit=True) as session:
                due = _policies(session, scopes_with_policy(session, due=True))
        except EverwasError as error:
            log.info("Retention is left for the next look: %s", error)
            continue
        for policy in due:
            try:
                if not stop.is_set():
                    _apply_unless_taken(database, policy, stop)
            except EverwasError as error:
                log.warning("A retention policy failed, and will be tried again: %s", error)


def apply_now(database: Database, scopes: Sequence[str] | None) -> None:
    """Carry out the policies of these scopes, or of all, whether they are due or not."""
    with database.session(autocommit=True) as session:
        names = scopes_with_policy(session, due=False) if scopes is None else scopes
        policies = _policies(session, names)
    for policy in policies:
        _apply(database, policy, threading.Event())


def _policies(session: Session, scopes: Sequence[str]) -> list[Retention]:
    """Return the scopes' policies, or none if this login may not erase. Another worker's may."""
    found = list_policies(session, scopes) if scopes else []
    return found if found and session.value(_MAY_ERASE) else []


def _apply_unless_taken(database: Database, policy: Retention, stop: threading.Event) -> None:
    with database.session(autocommit=True) as session:
        head = read_head(session, BranchRef(policy.scope))
    with job_lock(database, head.scope, RETENTION) as taken:
        if taken:
            _apply(database, policy, stop)


def _apply(database: Database, policy: Retention, stop: threading.Event) -> None:
    """Erase what is too old, and note the outcome. Under a hold, this only looks again later."""
    rest, applied, error = _rest(policy), False, None
    try:
        _age_reads_out(database, policy)
        while (
            policy.ages.keys() - {"reads"} and not stop.is_set() and _erase_some(database, policy)
        ):
            pass
        applied = not stop.is_set()
    except (Conflict, NotFound):  # The scope is held, or is no longer there under that name.
        rest = min(rest, _REST_AFTER_FAILURE)
    except EverwasError as failure:
        rest, error = min(rest, _REST_AFTER_FAILURE), str(failure)
        raise
    finally:
        with database.session() as session:
            head = read_head(session, BranchRef(policy.scope))
            rest = timedelta() if stop.is_set() else rest
            note_attempt(session, head, policy, rest, applied=applied, error=error)


def _rest(policy: Retention) -> timedelta:
    """A policy is due again after a tenth of its shortest age, and at least hourly."""
    return min(timedelta(seconds=min(policy.ages.values()) / 10), _LONGEST_REST)


def _is_in_force(session: Session, policy: Retention) -> bool:
    """Whether nobody has changed the policy since it was read. Ask under the scope's lock."""
    return [each.set_at for each in list_policies(session, [policy.scope])] == [policy.set_at]


def _age_reads_out(database: Database, policy: Retention) -> None:
    with database.session() as session:
        session.lift_time_limits()
        refuse_if_held(session, head := read_head(session, BranchRef(policy.scope)))
        if policy.reads and age_out(session, head, ago(head, timedelta(seconds=policy.reads))):
            # Only its last statement took the scope's lock, and a hold may have come before that.
            refuse_if_held(session, head)
            if not _is_in_force(session, policy):
                session.rollback()


def _erase_some(database: Database, policy: Retention) -> bool:
    """Make one erasure of bounded size, and return whether more may be left."""
    ages = {name: timedelta(seconds=age) for name, age in policy.ages.items()}

    def find(planner: ErasurePlanner, head: Head) -> ErasureSet:
        before = Cutoffs(*(ago(head, ages[n]) if n in ages else None for n in Cutoffs._fields))
        return planner.aged(before, _AT_ONCE)

    with scrub.surveyed(database, policy.scope, RETENTION, Asked(RETENTION, find)) as found:
        writer, survey = found
        if not _is_in_force(writer.session, policy):
            return False
        scrub.carry_out(writer, survey, CommitMetadata(RETENTION, step=RETENTION))
    return len(survey.erasure.facts) + len(survey.erasure.digests) >= _AT_ONCE
