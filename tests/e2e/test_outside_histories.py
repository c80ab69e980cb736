"""Real and textbook histories, whose probes were answered from their sources."""

import json

import pytest
from helpers import git, objects, slow

from everwas import verify_export


def wrong_answers(memory, history):
    lines = history.with_name(history.name.replace("history", "probes")).read_text().splitlines()
    probes = [json.loads(line) for line in lines]
    assert probes
    return [
        probe
        for probe in probes
        if objects(memory.facts(**{k: v for k, v in probe.items() if k != "expected"}))
        != probe["expected"]
    ]


@pytest.mark.parametrize("name", [slow("congress"), "textbook"])
def test_every_probe_is_right_before_and_after_replay(ledger, scope, data, name, tmp_path):
    histories = sorted((data / name).glob("*history.jsonl"))
    assert histories
    for history in histories:
        memory = ledger.scope(scope + history.name)
        memory.import_file(history)
        assert wrong_answers(memory, history) == []
        ledger.replay(scope + history.name)
        assert wrong_answers(memory, history) == []
        memory.export(tmp_path / history.name)
        git(tmp_path / history.name, "fsck", "--strict")
        assert int(git(tmp_path / history.name, "rev-list", "--count", "HEAD")) == memory.head()
        assert (found := memory.verify()).ok and verify_export(tmp_path / history.name) == found
