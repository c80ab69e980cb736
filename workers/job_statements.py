"""The statements that count the attempts at jobs, and put off the next one after a failure.

There are two tables of jobs. A projection's job has a row only while it runs and after it has
failed, whereas an extraction keeps its row for good. In both, an attempt leaves its mark before it
is made, so that one which kills its worker is counted too.

This module loads SQLAlchemy, so import it inside a function (see `ledger/db/tables.py`).
"""

from sqlalchemy import (
    Boolean,
    DateTime,
    Integer,
    Text,
    bindparam,
    case,
    delete,
    func,
    literal_column,
    null,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from ..ledger.db.tables import branches, clock, extractions, jobs, scopes

_WORKER_DIED = "its worker died or lost the database"

_max_attempts = bindparam("max_attempts", type_=Integer)
_is_final = bindparam("final", type_=Boolean)
_now = bindparam("now", type_=DateTime(timezone=True))
_next_try = bindparam("next_try", type_=DateTime(timezone=True))
# With no name, every scope matches.
_in_named_scope = scopes.c.name == func.coalesce(bindparam("name", type_=Text), scopes.c.name)


# Projections --------------------------------------------------------------------------------------

_job = jobs.c
_this_job = (_job.scope == bindparam("scope")) & (_job.projection == bindparam("name"))
_earlier_failures = bindparam("attempts", type_=Integer)

# A row with no error is that of an attempt that never ended. Returns whether the job may run now.
CLAIM_JOB = (
    insert(jobs)
    .values(
        scope=bindparam("scope"),
        projection=bindparam("name"),
        attempts=literal_column("0"),
        retry_at=literal_column("'-infinity'"),
    )
    .on_conflict_do_update(
        constraint=jobs.primary_key,
        set_={
            "attempts": _job.attempts + _job.error.is_(None).cast(Integer),
            "error": func.coalesce(_job.error, _WORKER_DIED),
        },
        where=(_job.attempts < _max_attempts) & (_job.retry_at <= _now),
    )
    .returning(_job.attempts < _max_attempts)
)
START_JOB = update(jobs).where(_this_job).values(error=null()).returning(_job.attempts)
FAIL_JOB = (
    update(jobs)
    .where(_this_job)
    .values(
        error=bindparam("error"),
        attempts=_earlier_failures + 1,
        retry_at=case((_is_final, literal_column("'infinity'")), else_=_next_try),
    )
)
DELETE_JOB = delete(jobs).where(_this_job)
# These two together take back an attempt that was stopped on purpose.
DELETE_JOB_IF_NEW = DELETE_JOB.where(_job.attempts == 0)
UNCOUNT_JOB = (
    update(jobs)
    .where(_this_job)
    .values(error="it failed before, and its last attempt was cut short")
)
RETRY_JOBS = (
    delete(jobs)
    .where(scopes.c.scope == _job.scope, _in_named_scope, _job.attempts > 0)
    .returning(scopes.c.name)
)


# Extractions --------------------------------------------------------------------------------------

_row = extractions.c
_in_branch = (_row.scope == bindparam("scope")) & (_row.branch == bindparam("branch"))
_pending = _row.state == "pending"
# The planner only uses the partial index `extractions_left` if it sees these as constants.
_unfinished = _row.state.in_([literal_column("'pending'"), literal_column("'failed'")])
_may_try = _row.attempts < _max_attempts
_update_pending = update(extractions).where(_in_branch, _row.seq == bindparam("seq"), _pending)
_branch_name = select(branches.c.name).where(
    branches.c.scope == bindparam("scope"), branches.c.branch == _row.branch
)

SELECT_DUE_EXTRACTIONS = (
    select(_branch_name.scalar_subquery(), _row.seq)
    .where(_row.scope == bindparam("scope"), _unfinished, _pending, _row.retry_at <= clock)
    .order_by(_row.retry_at)
    .limit(literal_column("32"))
)
CLAIM_EXTRACTION = _update_pending.values(
    attempts=_row.attempts + _may_try.cast(Integer),
    state=case((_may_try, _row.state), else_="failed"),
    error=case((~_may_try, _WORKER_DIED)),
).returning(_pending, _row.model, _row.attempts)
FAIL_EXTRACTION = _update_pending.values(
    error=bindparam("error"),
    state=case((_is_final | ~_may_try, "failed"), else_=_row.state),
    retry_at=_next_try,
)
UNCOUNT_EXTRACTION = _update_pending.values(attempts=func.greatest(_row.attempts - 1, 0))
RETRY_EXTRACTIONS = (
    update(extractions)
    .where(scopes.c.scope == _row.scope, _in_named_scope, _unfinished, _row.error.is_not(None))
    .values(state="pending", attempts=0, error=null(), retry_at=_now)
    .returning(scopes.c.name)
)
SELECT_EXTRACTIONS = (
    select(
        *_row["seq", "state", "model", "attempts", "error"],
        case((_pending, _row.retry_at)),
        _row.result,
    )
    .where(
        _in_branch,
        _row.seq.between(bindparam("first"), bindparam("last")),
        bindparam("all", type_=Boolean) | _unfinished,
    )
    .order_by(_row.seq)
)
