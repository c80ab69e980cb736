"""The one-statement write hashes the same lines as `encoding.line` gives for its records.

Postgres fills six gaps in those lines. Here the test fills them, and `test_write_paths.py` shows
that Postgres does the same.
"""

import re
from itertools import product

import pytest
from helpers import day

from everwas.ledger.base.times import FOREVER, format_timestamp
from everwas.ledger.format.encoding import line
from everwas.ledger.format.records import CommitRecord, EventRecord, WriteRecord
from everwas.ledger.model.commands import Command, CommitMetadata
from everwas.ledger.model.fact_types import read_types
from everwas.ledger.model.predicates import Predicate, Vocabulary
from everwas.ledger.store.heads import BranchRef
from everwas.ledger.writing.fast_path import may_be_new, remember_new

AWKWARD = (
    f'Zoë "z"\\\n\x01\x02\x03\x04\x05\x06 %s %% %1$s %(fact)s {{loss}} <now> <slot> <old> {2**63}'
)
OPTIONAL = {
    "exclusive": True,
    "said_at": day(3),
    "valid_from": day(2),
    "text": "A wording",
    "message": "A message",
    "source": ["A source"],
}
SEQ, NOW, PARENT, SLOT, OLD = 7, day(5), "a" * 64, "5" * 32, "0" * 32


class Recorder:
    """Keeps the statement and its parameters, and answers that nothing was stored."""

    def __init__(self):
        self.scope_numbers = {"s": 1}

    def store(self, statement, params):
        self.statement, self.params = statement, params
        return [(None,)]


def filled(text, old_wording):
    """`text` with its gaps filled as `everwas.remember_at_once` fills them."""
    old_wording = f',"wording":"{old_wording}"' if old_wording else ""
    values = str(SEQ), format_timestamp(NOW), PARENT, SLOT, OLD, old_wording
    return re.sub(
        r"%(%|(\d)\$s)?", lambda gap: values[int(gap[2]) - 1] if gap[1] != "%" else "%", text
    )


@pytest.mark.parametrize("step", [None, AWKWARD], ids=["no step", "step"])
@pytest.mark.parametrize("declared", [False, True], ids=["undeclared", "respelled"])
def test_the_lines_are_those_of_the_records_for_every_combination_of_fields(declared, step):
    vocabulary = Vocabulary([Predicate("LIVES_IN", True)] if declared else [])
    for present in product([False, True], repeat=len(OPTIONAL)):
        given = dict(item for item, used in zip(OPTIONAL.items(), present, strict=True) if used)
        command = Command("remember", AWKWARD, None, "Ana", "lives in", "Bern", **given)
        meta, session = CommitMetadata(AWKWARD, step), Recorder()
        assert remember_new(session, BranchRef("s"), meta, command, vocabulary, None) is None
        sent = session.params
        names = "claim", "wording", "as_said", "message", "source"
        digests = {name: sent[name] for name in names if name in sent}
        assert ("as_said" in digests, "wording" in digests) == (declared, "text" in given)

        said_at, fact = command.said_at or NOW, sent["fact"]
        write = WriteRecord(
            *(SEQ, 1, "remember", said_at, SLOT, fact),
            actor=AWKWARD,
            valid_from=command.valid_from,
            exclusive=command.exclusive or declared,
            **digests,
        )
        spans = [(command.valid_from or said_at, FOREVER)]
        gain = EventRecord(
            SEQ, 1, "asserted", "remember", SLOT, fact, spans, 1, None, write.wording
        )
        assert f"{write.format}::smallint" in session.statement
        for old_wording in (None, "b" * 64):
            commit = CommitRecord(
                SEQ, NOW, AWKWARD, write.format, PARENT, step, write.message, write.source
            )
            loss = EventRecord(
                SEQ,
                2,
                "superseded",
                "remember",
                SLOT,
                OLD,
                spans,
                1,
                fact,
                old_wording,
                "superseded",
            )
            expected = "".join(map(line, [commit, write, gain] + [loss] * write.exclusive))
            assert filled(sent["lines"] + sent["loss"], old_wording) == expected, given


@pytest.mark.parametrize(
    "more",
    [
        {"op": "end"},
        {"named": "abc"},
        {"valid_to": FOREVER},
        {"ttl": day(1) - day(0)},
        {"unchanged_since": 0},
        {"basis": {"quote": "so"}},
        {"wording": {"type": "temp_state"}},
    ],
    ids=lambda more: next(iter(more)),
)
def test_a_write_with_a_field_that_the_statement_lacks_is_not_sent_to_it(more):
    plain = {"op": "remember", "actor": "ada", "text": "Hi", "wording": {"type": "preference"}}
    assert may_be_new(Command(**plain), read_types({}))
    assert not may_be_new(Command(**plain | more), read_types({}))
