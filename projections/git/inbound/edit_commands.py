"""Translate the lines that a person removed from and added to the pages into write commands."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from ....ledger.base.canonical_json import canonical
from ....ledger.base.display import as_text, excerpt
from ....ledger.base.times import BEGINNING, FOREVER, Calendar
from ....ledger.base.validation import check_object, check_words
from ....ledger.errors import Ambiguous, InvalidInput, NotFound
from ....ledger.model.commands import Command, make_command
from ....ledger.model.identity import Identity
from ....ledger.model.results import Claim, periods_of
from ....ledger.rules.intervals import Span, Spans, add, common, without
from ....ledger.rules.state import Op
from ....ledger.writing.writer import Writer
from ..format.markdown import fact_lines
from ..format.wording import shown_as_message
from .page_parser import Line, read_line

# Matches text that starts as JSON does but is prose, such as `[draft] plan`, a Markdown link, or
# `"Dune" by Herbert`.
_PROSE = re.compile(r'\[[^\W\d][^\[\]",]*\][ (].*[^\]}]|"[^"]+",? [^"]*[^"\]}]')


@dataclass
class _Edit:
    """A person's changes to the lines of one fact.

    Attributes:
        claim: The fact as the ledger has it.
        spans: The periods in which the fact holds in the ledger.
        exclusive: Whether the fact displaces other values in its slot.
        removed: Each removed line, with the period that the line showed.
        added: The lines that took the place of the removed ones.
    """

    claim: Claim
    spans: Spans
    exclusive: bool
    removed: list[tuple[Line, Span]]
    added: list[Line]


def commands_for(
    writer: Writer, actor: str, removed: list[Line], added: list[Line], notes: list[str]
) -> Iterator[tuple[str, Command]]:
    """Yield the commands that an edit stands for, each after the file and number of its line.

    An added line that shares its id or statement with a removed line changes that fact, and any
    other added line is a new fact. What cannot be recorded is explained in `notes`. The commands
    are derived from the writer's current state, so collect them all before running the first.
    """
    edits: dict[str, _Edit] = {}
    by_id_or_statement: dict[str | None, _Edit] = {}
    erased_ids = {x.id for x in (*removed, *added) if x.id and _is_erased(writer, x.id)}
    notes += (
        f"the edit of fact {fact} is not kept, as that has been erased"
        for fact in sorted(erased_ids)
    )
    removed, added = (
        [line for line in lines if line.id not in erased_ids] for lines in (removed, added)
    )
    notes += _check_values(removed, added)
    for line in removed:
        if found := _find_fact(writer, line):
            edit = edits.setdefault(found[0].claim.id, found[0])
            edit.removed.append((line, found[1]))
            by_id_or_statement[line.statement] = by_id_or_statement[line.id or line.statement] = (
                edit
            )
        else:
            notes.append(f"{line.where}, as it was, had already stopped holding")
    new: list[Line] = []
    for line in added:
        edit = by_id_or_statement.get(line.statement) or by_id_or_statement.get(line.id)
        (edit.added if edit else new).append(line)

    def command(line: Line, op: Op, arguments: dict[str, Any], source: str) -> tuple[str, Command]:
        try:
            return line.where, make_command(op, actor, Calendar(), arguments | {"source": source})
        except InvalidInput as error:
            raise InvalidInput(f"{line.where}: {error}") from None

    for edit in edits.values():
        quoted_lines = [f"was: {line.raw[2:]}" for line, _ in edit.removed[:5]]
        quoted_lines += (f"now: {line.raw[2:]}" for line in edit.added[:5])
        for line, op, arguments in _writes_for(edit):
            yield command(line, op, arguments, "\n".join([line.where, *quoted_lines]))
    for line in new:
        arguments = (
            _claim_arguments(line)
            | line.details
            | (_period_arguments(line.span) if line.span else {})
        )
        yield command(line, "remember", arguments, f"{line.where}\nadded: {line.raw[2:]}")


def _check_values(removed: list[Line], added: list[Line]) -> Iterator[str]:
    """Refuse a value that is malformed JSON, and yield a note on one that has turned into text.

    Pages show a string such as `{draft` without quotes, so a line that had such a string may keep
    one.
    """
    before = {line.id or line.statement: line for line in removed}
    for line in (line for line in added if line.json_error):
        old = before.get(line.id or line.statement)
        if old and old.json_error and _resembles_json(old.object):
            continue
        was_nested = old and isinstance(old.object, dict | list)
        if _resembles_json(line.object) or (was_nested and {*line.object} & {*'{}[]"'}):
            raise InvalidInput(
                f"{line.where}: {excerpt(line.object)} is not a valid JSON value "
                f"({line.json_error}); mend it, or put it in double quotes if it is text"
            )
        if old and not isinstance(old.object, str | None):
            yield f"{line.where}: {excerpt(line.object)} is kept as text, and the old value was not"


def _resembles_json(text: str) -> bool:
    return text == "null" or (text.startswith(("{", "[", '"')) and not _PROSE.fullmatch(text))


def _is_erased(writer: Writer, prefix: str) -> bool:
    """Return whether the id `prefix` names a fact that has been erased."""
    try:
        writer.contents.find(prefix)
    except NotFound:
        return writer.contents.was_erased(prefix)
    except Ambiguous:
        pass
    return False


def _find_fact(writer: Writer, line: Line) -> tuple[_Edit, Span] | None:
    """Find the fact and period that `line` shows, by the line's id or else by its statement.

    Returns None if that fact no longer holds in that period.
    """
    contents, write_model = writer.contents, writer.write_model
    candidates = []
    try:
        candidates += [contents.find(line.id)] if line.id else []
    except Ambiguous as error:
        candidates += (contents.find(claim.id) for claim in error.candidates)
    except NotFound:
        pass
    candidates += filter(None, [contents.known(_identity(line))])
    for record in candidates:
        write_model.load_history([record.slot])
        if not (snapshot := write_model.decider.snapshots.get(record.fact)):
            continue
        contents.load(digests=filter(None, [snapshot.wording]))
        claim = contents.claim(record.fact, snapshot.wording)
        spans = write_model.decider.fold.slot(record.slot).fact(record.fact).spans.copy()
        # An earlier edit may have moved the period's ends, without the page showing it.
        same = [span for span in spans if line.span in (None, _as_shown(span))]
        for span in (same or [s for s in spans if line.span and common([s], [line.span])])[-1:]:
            shown = read_line(claim.subject, "", fact_lines(claim, periods_of([span]), None)[0])
            if shown.statement == line.statement:
                return _Edit(claim, spans, snapshot.exclusive, [], []), span
    return None


def _writes_for(edit: _Edit) -> Iterator[tuple[Line, Op, dict[str, Any]]]:
    """Yield the line, operation and arguments of each write needed to carry out `edit`."""
    old, claim = edit.removed[0][0], edit.claim
    removed_spans: Spans = []
    add(removed_spans, sorted(span for _, span in edit.removed))
    versions: dict[str, list[Line]] = defaultdict(list)
    for line in edit.added:
        versions[line.statement].append(line)

    # The successor lines are those that still state the same fact. If there are none, and a single
    # new statement replaces every period of the fact, that statement is a correction of the fact.
    successor = versions.pop(old.statement, [])
    if not successor and len(versions) == 1 and removed_spans == edit.spans:
        successor = versions.popitem()[1]
    target: dict[str, Any] = {"fact": claim}
    if successor:
        line = _combined(successor, old)
        if line.statement != old.statement:
            if any(
                getattr(old, part) and not getattr(line, part) for part in ("subject", "predicate")
            ):
                raise InvalidInput(
                    f"{line.where}: to drop a subject or predicate, remove the id too"
                )
            corrected = _claim_arguments(line) | (
                {"object": claim.object} if shown_as_message(claim) else {}
            )
            # If the object changed and the text did not, the text would still name the old object.
            if (
                None not in (line.object, old.object)
                and line.object != old.object
                and line.text == old.text
                and as_text(old.object) in (old.text or "")
            ):
                corrected["text"] = None
            yield line, "correct", {"fact": claim} | corrected | line.details
            target = corrected if corrected["object"] is None else corrected | {"text": None}
        elif changed := _changed_details(old, line):
            same = {} if claim.object is None else {"object": claim.object}
            yield line, "correct", {"fact": claim} | same | changed

    wanted = _wanted_spans(successor, edit, removed_spans)
    line = successor[0] if successor else old
    if retracts_all := removed_spans == edit.spans and not wanted:
        yield line, "retract", target
    for start, end in [] if retracts_all else without(removed_spans, wanted):
        if end == edit.spans[-1][1] and wanted and wanted[-1][1] == start:
            yield line, "end", target | {"at": start}
        else:
            yield line, "retract", target | _period_arguments((start, end))
    for span in without(wanted, edit.spans):
        yield line, "remember", target | _period_arguments(span) | {"exclusive": edit.exclusive}
    for others in versions.values():
        line = _combined(others, old)
        for span in _wanted_spans(others, edit, removed_spans):
            arguments = _claim_arguments(line) | line.details | _period_arguments(span)
            yield line, "remember", arguments | {"exclusive": edit.exclusive}


def _combined(lines: list[Line], old: Line) -> Line:
    """Return the first of one fact's lines, with the text and details that any of them changes.

    A fact has a line for each period, and a person may make a change on any of them.
    """
    was = {"text": old.text} | old.details
    changes: dict[str, Any] = {}
    for line in lines:
        for name, value in ({"text": line.text} | line.details).items():
            if value not in (None, was.get(name)) and changes.setdefault(name, value) != value:
                raise InvalidInput(f"{line.where}: another line gives this fact a different {name}")
    first, text = lines[0], changes.pop("text", lines[0].text)
    return replace(first, text=text, details=first.details | changes)


def _wanted_spans(lines: list[Line], edit: _Edit, removed_spans: Spans) -> Spans:
    """Return the periods that `lines` ask for. A line with no dates asks for `removed_spans`.

    Pages show times to the second, so a bound that was left unchanged gets its fraction back.
    """
    starts = {(line.span or _as_shown(span))[0]: span[0] for line, span in edit.removed}
    ends = {(line.span or _as_shown(span))[1]: span[1] for line, span in edit.removed}
    wanted: Spans = []
    for line in lines:
        if line.span is None:
            add(wanted, removed_spans)
            continue
        start, end = starts.get(line.span[0], line.span[0]), ends.get(line.span[1], line.span[1])
        if end <= start:
            raise InvalidInput(f"{line.where}: the period ends before it starts")
        add(wanted, [(start, end)])
    return wanted


def _changed_details(old: Line, new: Line) -> dict[str, Any]:
    """Return the text and details that differ in `new`, refusing the removal of any of them."""
    was, now = ({"text": x.text, "metadata": {}} | x.details for x in (old, new))
    for name, value in was.items():
        if value is not None and now.get(name) is None:
            raise InvalidInput(f"{new.where}: a fact's {name} can be changed, but not taken away")
    return {
        name: value for name, value in now.items() if canonical(value) != canonical(was.get(name))
    }


def _claim_arguments(line: Line) -> dict[str, Any]:
    return {name: getattr(line, name) for name in ("subject", "predicate", "object", "text")}


def _identity(line: Line) -> Identity:
    subject, predicate, text = (
        x and check_words(x, line.where) for x in (line.subject, line.predicate, line.text)
    )
    if line.object is None:
        return Identity(subject, predicate, None, text)
    return Identity(subject, predicate, check_object(line.object))


def _period_arguments(span: Span) -> dict[str, Any]:
    return {"valid_from": span[0], "valid_to": "forever" if span[1] == FOREVER else span[1]}


def _as_shown(span: Span) -> Span:
    """Round `span` down to whole seconds, as a page shows it."""

    def to_the_second(moment: datetime) -> datetime:
        return moment if moment in (BEGINNING, FOREVER) else moment.replace(microsecond=0)

    return to_the_second(span[0]), to_the_second(span[1])
