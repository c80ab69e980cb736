"""Exports with tags and branches, clones, and two databases in step through a remote."""

import random
import shutil

import pytest
from helpers import git, lives, objects, seeds, timeline, wait_for
from random_teamwork import play

from everwas import Conflict, Embedder, InvalidInput, Ledger, Unavailable, verify_export


@pytest.fixture
def remote(tmp_path):
    git(tmp_path, "init", "--bare", "-b", "main", "remote.git")
    return tmp_path / "remote.git"


@pytest.fixture
def pair(memory, scope, private, remote):
    """The same scope in two databases."""
    lives(memory, "Bern", 1)
    memory.push(remote)
    private.ledger.clone(remote.as_uri())
    return memory, private.ledger.scope(scope, actor="far")


def everything(ledger, scope):
    branches = ledger.scope(scope).branches(closed=True)
    lines = {b.name: ledger.scope(scope, branch=b.name) for b in branches}
    said = {name: (line.commits(), line.facts(status="any")) for name, line in lines.items()}
    return set(branches), ledger.scope(scope).tags(), said


@pytest.mark.parametrize("seed", seeds(range(4000, 4003)))
def test_a_clone_has_the_same_ids_times_and_hashes(ledger, memory, scope, private, tmp_path, seed):
    team = play(memory, seed, 30)
    for n, line in enumerate(team.memories.values()):
        line.tag(f"v{n}", line.head() // 2)
    memory.export(tmp_path)
    git(tmp_path, "fsck", "--strict")
    assert private.ledger.clone(tmp_path).head == memory.head()
    assert everything(private.ledger, scope) == everything(ledger, scope)
    again = private.ledger.clone(tmp_path)
    assert (again.commits, again.branches, again.tags) == (0, [], [])
    assert memory.export(tmp_path).added == 0

    team.memories = {name: private.ledger.scope(scope, branch=name) for name in team.memories}
    for name in sorted(team.lines) * 3:
        team.write(name)
        team.check(name)
    assert team.memories["main"].verify().ok


def test_an_export_carries_tags_and_branches_as_git_refs(memory, tmp_path):
    lives(memory, "Bern")
    memory.tag("v1.0")
    side = memory.branch("what if/../Rome?")
    memory.export(tmp_path / "steps")
    lives(side, "Rome")
    memory.export(tmp_path / "steps")
    lives(side.branch("leaf"), "Kyiv")
    lives(memory, "Oslo")
    for folder in ("steps", "once"):
        memory.export(tmp_path / folder)
    refs = [git(tmp_path / f, "rev-parse", "main", "leaf", "v1.0") for f in ("steps", "once")]
    assert refs[0] == refs[1]
    folder = tmp_path / "steps"
    assert "Kyiv" in git(folder, "diff", "v1.0", "leaf", "--", "subjects")
    git(folder, "switch", "leaf")
    assert verify_export(folder).commits == 3
    git(folder, "commit", "--allow-empty", "-m", "mine")
    git(folder, "switch", "main")
    side.discard("leaf")
    with pytest.raises(Conflict, match="someone else's refs/heads/leaf"):
        memory.export(folder)
    memory.export(tmp_path / "once")
    assert "leaf" not in git(tmp_path / "once", "branch")
    git(tmp_path / "once", "fsck", "--strict")


def test_a_clone_refuses_a_broken_export_or_another_history(memory, scope, private, tmp_path):
    lives(memory, "Bern")
    lives(memory, "Rome")
    memory.export(tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "plain", ignore=shutil.ignore_patterns(".git"))
    content = tmp_path / "a" / "verify" / "0000" / "0000002.content"
    content.write_text(content.read_text().replace("Rome", "Riga"))
    for source in (tmp_path / "a", tmp_path / "nothing", tmp_path):
        with pytest.raises(InvalidInput):
            private.ledger.clone(source)
    with pytest.raises(Unavailable, match="git"):
        private.ledger.clone((tmp_path / "nothing").as_uri())
    assert private.ledger.scopes() == []
    private.ledger.scope(scope).remember("its own")
    with pytest.raises(Conflict, match="another history"):
        private.ledger.clone(tmp_path / "plain")
    assert private.ledger.clone(tmp_path / "plain", scope="copy").commits == 2


def test_two_databases_take_turns_and_end_with_equal_heads(pair, ledger, private, scope, remote):
    here, there = pair
    for n, (one, other) in enumerate([(here, there), (there, here)] * 2):
        lives(one, f"city {n}", n + 2)
        one.tag(f"v{n}")
        one.proposing().remember(object=n)
        if n:
            one.accept(one.proposals()[0].name)
        one.push(remote)
        assert not other.pull(remote).diverged
    assert everything(private.ledger, scope) == everything(ledger, scope)
    assert here.push(remote).added == 0


def test_a_divergence_lands_on_a_branch_and_nothing_is_lost(pair, ledger, private, scope, remote):
    here, there = pair
    for memory, pet, text in ((here, "cat", "one"), (there, "dog", "two")):
        memory.remember(subject="Bo", predicate="HAS", object=pet)
        memory.remember(text, subject="Bo", predicate="HAS", object="fish")
        memory.remember("it rains")
        memory.tag("latest")
    own = there.commits(1)
    waiting = there.proposing().remember(object="proposed").proposal
    assert [hit.fact.object for hit in there.search("dog")] == ["dog"]
    here.push(remote)
    with pytest.raises(Conflict, match="pull first"):
        there.push(remote)
    assert there.pull(remote, dry_run=True).diverged
    assert there.commits(1) == own

    [name] = there.pull(remote).diverged
    aside = private.ledger.scope(scope, branch=name)
    assert (there.commits(), aside.commits(1)) == (here.commits(), own)
    assert objects(there.facts(subject="Bo", predicate="HAS")) == ["cat", "fish"]
    assert objects(there.facts(as_of="latest", subject="Bo", predicate="HAS")) == ["dog", "fish"]
    assert (there.search("dog"), len(aside.search("dog")), len(there.search("cat"))) == ([], 1, 1)
    with pytest.raises(Conflict, match="fish"):
        there.merge(name)
    there.merge(name, resolve="latest")
    there.accept(waiting)
    there.push(remote)
    here.pull(remote)
    assert here.verify() == there.verify() and here.verify().ok
    assert here.facts() == there.facts()
    assert [fact.text for fact in here.facts()] == [
        *("it rains", "proposed", "Ana LIVES_IN Bern", "Bo HAS cat", "two", "Bo HAS dog")
    ]
    for memory in pair:
        memory.remember(subject="Bo", predicate="HAS", object="dog", exclusive=True)
        assert objects(memory.facts(subject="Bo")) == ["dog"]
    assert git(remote, "tag").split() == ["latest", "latest%7E1"]


@pytest.mark.parametrize("seed", seeds(range(2)))
def test_writing_at_random_on_both_sides_always_comes_together(pair, remote, seed):
    rng, said = random.Random(seed), []
    for day in range(2, 22):
        memory = rng.choice(pair)
        said.append({"subject": rng.choice("xyz"), "object": rng.randrange(3), "said": day})
        lives(memory, **{"city": said[-1]["object"], "said": day})
        memory.remember(subject=said[-1]["subject"], predicate="HAS", object=said[-1]["object"])
        memory.facts()
        for each in [*pair, pair[0]] if day == 21 else [memory] * (rng.random() < 0.4):
            for name in each.pull(remote).diverged:
                each.merge(name, resolve="latest")
            each.push(remote)
    assert pair[0].verify() == pair[1].verify() and pair[0].verify().ok
    for memory in pair:
        has = sorted((fact.subject, fact.object) for fact in memory.facts(predicate="HAS"))
        assert has == sorted({(each["subject"], each["object"]) for each in said})
        spans = timeline(memory, subject="Ana")
        assert all(any(a <= s["said"] < (b or 99) for a, b in spans[s["object"]]) for s in said)


def test_a_divergence_embeds_only_what_is_new(pair, private, scope, remote):
    here, embedded = pair[0], []
    embedder = Embedder(
        "toy", lambda texts: embedded.extend(texts) or [[1.0, len(t)] for t in texts]
    )
    with Ledger.open(private.url, embedder=embedder) as ledger:
        ledger.scope(scope).remember("mine")
        ledger.catch_up()
        here.remember("a much longer text")
        here.push(remote)
        embedded.clear()
        ledger.scope(scope).pull(remote)
        ledger.catch_up()
        assert sorted(embedded) == ["a much longer text", "mine"]


@pytest.mark.parametrize("kind", ["remote", "folder"])
def test_the_workers_keep_a_mirror_current(private, remote, tmp_path, kind):
    target = remote if kind == "remote" else tmp_path / "mirror"
    with Ledger.open(private.url, workers=True) as ledger:
        memory = ledger.scope("s")
        lives(memory, "Bern")
        assert memory.set_mirror(target).behind == 0
        lives(memory, "Rome")
        memory.tag("v1")
        wait_for(lambda: not memory.mirror().behind)
        assert "Rome" in git(target, "show", "v1")

        shutil.rmtree(target)
        target.write_text("in the way")
        lives(memory, "Oslo")
        wait_for(
            lambda: [lag for lag in ledger.status() if lag.projection == "mirror" and lag.error]
        )
        assert memory.set_mirror(None) is None
        with pytest.raises(InvalidInput):
            memory.set_mirror(target)
        with pytest.raises(InvalidInput, match="password") as refused:
            memory.set_mirror("file://me:hunter2@/nowhere")
        assert "hunter2" not in str(refused.value)
        assert memory.mirror() is None


def test_neither_a_branchs_export_nor_an_outdated_one_moves_main(pair, remote, tmp_path):
    here, there = pair
    side = there.branch("side")
    side.remember("an experiment")
    side.export(tmp_path / "side")
    with pytest.raises(InvalidInput, match="branch 'side' alone"):
        there.pull(tmp_path / "side")
    there.remember("mine")
    there.export(tmp_path / "old")
    here.remember("theirs")
    here.push(remote)
    there.pull(remote)
    with pytest.raises(Conflict, match="new folder"):
        there.export(tmp_path / "old")
    assert "set aside" in there.pull(tmp_path / "old").notes[0]
    assert there.commits() == here.commits()


def test_names_are_told_apart_while_the_clock_stands_and_when_they_are_long(private, tmp_path):
    memory, long = private.ledger.scope("s"), "n" * 500
    memory.remember("one")
    private.sql.execute("UPDATE everwas.scopes SET read_through = now() + interval '2 min'")
    for name in ("v1", "v2"):
        memory.tag(name)
        memory.branch(long)
        memory.discard(long)
    memory.export(tmp_path / "out")
    done = private.ledger.clone(tmp_path / "out", scope="copy")
    assert (done.tags, len(done.branches)) == (["v1", "v2"], 2)


def test_a_pull_cancels_the_job_of_a_source_that_it_reverts(private, tmp_path):
    memory, copy = private.ledger.scope("s"), private.ledger.scope("copy")
    memory.remember("one", source="words")
    private.sql.execute(
        "INSERT INTO everwas.extractions (scope, branch, seq, state, retry_at) "
        "SELECT scope, 0, 1, 'pending', now() + interval '1 day' FROM everwas.scopes"
    )
    memory.export(tmp_path / "out")
    private.ledger.clone(tmp_path / "out", scope="copy")
    copy.revert(1)
    copy.export(tmp_path / "back")
    memory.pull(tmp_path / "back")
    assert [job.state for job in memory.extractions(ended=True)] == ["cancelled"]


def test_a_merge_says_that_it_leaves_a_diverged_declaration_behind(pair, remote):
    here, there = pair
    there.declare("LIKES", exclusive=False, key="k")
    here.remember("Tea")
    here.push(remote)
    [aside] = there.pull(remote).diverged
    assert "declare it again" in there.merge(aside).notes[0]
    with pytest.raises(Conflict, match="left out"):
        there.declare("LIKES", exclusive=False, key="k")


def test_a_value_that_both_databases_gave_an_id_is_read_once(pair, remote):
    here, there = pair
    for each in pair:
        lives(each, "Oslo", 2)
    here.push(remote)
    there.pull(remote)
    assert objects(there.facts(subject="Ana", predicate="LIVES_IN")) == ["Oslo"]
