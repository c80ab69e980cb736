"""The part of `Memory` that destroys what was said."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from ...ledger.base.display import excerpt
from ...ledger.base.times import BEGINNING, Duration, read_duration
from ...ledger.base.validation import check_words
from ...ledger.db.session import Session
from ...ledger.erasure import erase as erasure
from ...ledger.erasure.targets import ErasurePlanner, ErasureSet
from ...ledger.erasure.text_match import KeyMention, Mention
from ...ledger.errors import EverwasError, InvalidInput, NotFound, Unfinished
from ...ledger.model.commands import CommitMetadata, fact_reference, make_commit_metadata
from ...ledger.model.ids import is_id
from ...ledger.model.results import Claim
from ...ledger.store.branches import has_history
from ...ledger.store.contents import Contents
from ...ledger.store.heads import BranchRef, Head, read_head
from ...ledger.store.holds import refuse_if_held
from ...ledger.store.idempotency_keys import UsedKey, find_key, fingerprint_of, save_key
from ...ledger.store.log import commits_at
from ...ledger.writing.unit_of_work import unit_of_work
from ...ledger.writing.writer import Writer
from ...projections import erase as scrub
from ...projections.git import mirror
from ...workers.catch_up import update_mirror_now
from .base import MemoryBase
from .signatures import documents_arguments

_BEYOND_REACH = [
    "the names of scopes, branches, tags, locks, actors and steps, and the log's ids and dates",
    "idempotency keys in which nothing that was erased can be seen",
    "earlier exports, clones and backups, and whatever was sent to a hosted model",
    "Postgres' WAL, replicas and logs, and its pages until they are vacuumed and overwritten",
]
_ONE_OF = "a fact, subject, mentions, sources_older_than or everything"


@dataclass(frozen=True, kw_only=True)
class Erased:
    """The receipt of an erasure. It has nothing that was said, except in a dry run's `preview`.

    Attributes:
        scope: The scope that was searched.
        actor: Who erased.
        seq: The commit on main that records the erasure, or None if none was made.
        hash: That commit's hash.
        recorded_at: That commit's time.
        facts: The ids of the erased facts.
        texts: How many wordings, sources, messages, quotes and model replies were erased.
        commits: The commits that lost any content, by branch.
        extractions: How many extractions were stopped.
        keys: How many idempotency keys were forgotten.
        mirror: The scope's mirror, if it has one.
        not_reached: The places that an erasure cannot reach, in words.
        preview: In a dry run, the facts that would be erased.
        dry_run: Whether this is only a preview.
        repeated: Whether the key had been used. The receipt is then that of the first erasure, with
            0 for `extractions` and `keys`.
    """

    scope: str
    actor: str
    seq: int | None = None
    hash: str | None = None
    recorded_at: datetime | None = None
    facts: list[str] = field(hash=False)
    texts: int
    commits: dict[str, list[int]] = field(hash=False)
    extractions: int
    keys: int
    mirror: str | None
    not_reached: list[str] = field(hash=False)
    preview: list[Claim] = field(default_factory=list, hash=False)
    dry_run: bool = False
    repeated: bool = False


@dataclass(frozen=True)
class _Asked:
    """What a call to `erase` asks for: its kind, and how to find what is to go."""

    kind: str
    find: Callable[[ErasurePlanner, Head], ErasureSet]
    names: Callable[[str], bool] = lambda name: False  # Whether a name has what is to go.
    keys: Callable[[str], bool] = lambda key: False  # Whether an idempotency key is to go.
    ids: Sequence[str] = ()  # The facts, if it names them.


@documents_arguments
class Erasing(MemoryBase):
    """The call of `Memory` that destroys content."""

    def erase(
        self,
        fact: Claim | str | Sequence[Claim | str] | None = None,
        *,
        subject: str | None = None,
        mentions: str | None = None,
        sources_older_than: Duration | None = None,
        everything: bool = False,
        dry_run: bool = False,
        step: str | None = None,
        message: str | None = None,
        key: str | None = None,
    ) -> Erased:
        """Destroy facts with their wordings and sources, on every branch and for all past times.

        Choose what to erase in exactly one of the five ways. Nothing undoes an erasure.

        Args:
            fact: One fact or several, each by its id or the start of just one id.
            subject: Erase all the facts of this subject.
            mentions: Erase whatever has this text, in any letter case.
            sources_older_than: Erase only the sources that are older than this, such as 90d.
            everything: Erase all that the scope holds.

        Returns:
            The receipt, which also says what the erasure could not reach.

        Raises:
            InvalidInput: Not exactly one way was chosen, or `step`, `message` or `key`, which are
                kept, repeat what is to be erased.
            NotFound: There is no such scope or fact.
            Conflict: The scope is under a hold, or `key` was used for another request.
            Unfinished: The ledger is erased, but its mirror could not be rewritten.
        """
        self._refuse_if_proposing("erase")
        asked = _asked(fact, subject, mentions, sources_older_than, everything)
        meta = make_commit_metadata(self._actor, step=step, message=message, key=key)
        main, kept = self._main, (meta.step, meta.message, meta.key)
        if any(asked.names(said) for said in kept if said):
            raise InvalidInput(
                "erase: its step and message are kept, as is its key, so they must not repeat that"
            )
        if dry_run:
            with self._database.session(snapshot=True) as session:
                session.lift_time_limits()
                refuse_if_held(session, head := read_head(session, main))
                done = self._survey(session, head, asked)[0]
                (contents := Contents(session, head)).load(done.facts)
                return replace(done, preview=list(map(contents.claim, done.facts)), dry_run=True)
        with unit_of_work(self._database, main.scope, self._actor) as unit:
            done = self._erase(unit.writer(), asked, meta)
        if done.mirror:
            try:
                done.not_reached[:0] = update_mirror_now(self._database, main.scope)
            except EverwasError as error:
                done.not_reached.insert(0, f"the mirror, until this is mended: {error}")
                raise Unfinished(
                    f"the ledger is erased, but its mirror is not: {error}", done
                ) from error
        return done

    @property
    def _main(self) -> BranchRef:
        return BranchRef(self._address.scope)

    def _survey(
        self, session: Session, head: Head, asked: _Asked
    ) -> tuple[Erased, ErasureSet, list[str]]:
        """Find what would be erased. Returns the receipt so far, the content, and the keys."""
        if not has_history(session, head):
            raise NotFound(f"there is no scope {excerpt(self._address.scope)}")
        reach = asked.find(ErasurePlanner(session, head), head)
        facts, commits, jobs = erasure.extent(session, head, reach)
        keys = erasure.keys(session, head, reach, asked.keys)
        kinds = erasure.kinds_of_names(session, head, asked.names)
        mirrored = mirror.read_mirror(session, head)
        done = Erased(
            scope=self._address.scope,
            actor=self._actor,
            facts=facts,
            texts=len(reach.digests) + len(reach.facts) - len(facts),
            commits=commits,
            extractions=jobs,
            keys=len(keys),
            mirror=mirrored and mirrored.target,
            not_reached=[f"the name of some {kind}, which has that text" for kind in kinds]
            + _BEYOND_REACH,
        )
        return done, reach, keys

    def _erase(self, writer: Writer, asked: _Asked, meta: CommitMetadata) -> Erased:
        session = writer.session
        session.set_idle_timeout("0")  # Looking through a large scope leaves the database idle.
        session.lift_time_limits()
        # Any text that was asked for is left out, since a digest of it would confirm a guess.
        fingerprint = fingerprint_of("erase", asked.kind, meta.actor, meta.step, *asked.ids)
        if used := find_key(session, writer.head, meta.key):
            used.expect(fingerprint)
            return self._repeat(session, writer.head, asked, used)
        refuse_if_held(session, writer.head)
        done, reach, keys = self._survey(session, writer.head, asked)
        erasure.drop_keys(session, writer.head, keys)
        if reach:
            scrub.destroy(session, done.scope, reach)
            commit = erasure.record(writer, meta, reach.facts | reach.digests)
            done = replace(done, seq=commit.seq, hash=commit.hash, recorded_at=commit.recorded_at)
        if meta.key:
            save_key(session, writer.head, UsedKey(meta.key, done.seq or 0, fingerprint))
        return done

    def _repeat(self, session: Session, head: Head, asked: _Asked, used: UsedKey) -> Erased:
        """Answer an erasure whose key has been used, or raise `Conflict` if it is another request.

        The request is the same if all that it would take now was said after the first erasure.
        """
        first = erasure.commits_ending_in(session, head, used.seq)
        then = first[-1].recorded_at if first else head.now
        done, reach, _ = self._survey(session, head._replace(now=then), asked)
        for name, seqs in done.commits.items():
            branch = read_head(session, BranchRef(done.scope, name))
            if commits_at(session, branch, seqs[:1])[0].recorded_at < then:
                raise used.conflict()
        if reach:
            done.not_reached.insert(0, "what has been said since; erase that under another key")
        ids = {key for commit in first for key in commit.erases or ()}
        facts = erasure.facts_among(session, head, ids)
        gone = ErasureSet(set(filter(is_id, ids)), {key for key in ids if not is_id(key)})
        done = replace(done, facts=facts, texts=len(ids) - len(facts), extractions=0, keys=0)
        done = replace(done, commits=erasure.extent(session, head, gone)[1], repeated=True)
        return replace(done, seq=used.seq, hash=first[-1].hash, recorded_at=then) if first else done


def _asked(
    fact: object, subject: object, mentions: object, age: object, everything: object
) -> _Asked:
    if not isinstance(everything, bool):
        raise InvalidInput(f"everything: expected true or false, got {excerpt(everything)}")
    if sum(given is not None for given in (fact, subject, mentions, age)) + everything != 1:
        raise InvalidInput(f"erase: give just one of {_ONE_OF}")
    if fact is not None:
        named = list(map(fact_reference, fact if isinstance(fact, list | tuple) else [fact]))
        return _Asked("facts", lambda finder, _: finder.facts(named), ids=sorted(set(named)))
    if subject is not None:
        name = check_words(subject, "subject")
        in_names, in_keys = Mention(name, whole_words=True), KeyMention([name])
        return _Asked("subject", lambda finder, _: finder.subject(name), in_names, in_keys)
    if mentions is not None:
        mention = Mention(text := check_words(mentions, "mentions"))
        # A short text would be found by chance in keys, which are mostly random.
        inside, respelled = Mention(text, whole_words=len(text) < 8), KeyMention([text])
        return _Asked(
            "mentions",
            lambda finder, _: finder.mentioning(mention),
            mention,
            lambda key: inside(key) or respelled(key),
        )
    if age is not None:
        span = read_duration(age, "sources_older_than")
        return _Asked(
            "sources",
            lambda finder, head: finder.sources(head.now - min(span, head.now - BEGINNING)),
        )
    return _Asked("everything", lambda finder, _: finder.everything(), keys=lambda key: True)
