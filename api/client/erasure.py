"""The part of `Memory` that destroys what was said."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from ...ledger.base.display import excerpt
from ...ledger.base.times import Duration, read_duration
from ...ledger.base.validation import check_words
from ...ledger.db.session import Session
from ...ledger.erasure import erase as erasure
from ...ledger.erasure.ages import Cutoffs, ago, old_messages
from ...ledger.erasure.survey import Asked, Survey
from ...ledger.erasure.targets import ErasureSet
from ...ledger.erasure.text_match import KeyMention, Mention
from ...ledger.errors import EverwasError, InvalidInput, Unfinished
from ...ledger.limits import MAX_MENTIONS
from ...ledger.lineage.reads import count_queries
from ...ledger.model.commands import CommitMetadata, fact_reference, make_commit_metadata
from ...ledger.model.ids import is_id
from ...ledger.model.rendering import count
from ...ledger.model.results import Claim
from ...ledger.store.contents import Contents
from ...ledger.store.heads import BranchRef, Head, read_head
from ...ledger.store.holds import refuse_if_held
from ...ledger.store.idempotency_keys import UsedKey, find_key, fingerprint_of, save_key
from ...ledger.store.log import commits_at
from ...ledger.versioning.erased_names import names_left, note_on_names_left
from ...projections import erase as scrub
from ...projections.git import mirror
from ...workers.catch_up import update_mirror_now
from .base import MemoryBase
from .signatures import documents_arguments

BEYOND_REACH = [
    "the names of scopes, branches, tags, locks, actors, steps and runs; the log's ids and dates",
    "idempotency keys in which nothing that was erased can be seen",
    "earlier exports, clones and backups, and whatever was sent to a hosted model",
    "Postgres' WAL, replicas and logs, and its pages until they are vacuumed and overwritten",
]
_ONE_OF = "a fact, subject, mentions, older_than, sources_older_than or everything"


@dataclass(frozen=True, kw_only=True)
class Erased:
    """The receipt of an erasure. It has nothing that was erased, except in a dry run's `preview`.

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
            0 for `extractions`, `keys` and `queries`.
        notes: Sentences about what was left although the caller may expect it to go.
        aliases: The other names of an entity that lost one. What was said of them stays.
        queries: How many recorded reads lost their query and filters.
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
    notes: list[str] = field(default_factory=list, hash=False)
    aliases: list[str] = field(default_factory=list, hash=False)
    queries: int = 0


@documents_arguments
class Erasing(MemoryBase):
    """The call of `Memory` that destroys content."""

    def erase(
        self,
        fact: Claim | str | Sequence[Claim | str] | None = None,
        *,
        subject: str | None = None,
        mentions: str | Sequence[str] | None = None,
        older_than: Duration | None = None,
        sources_older_than: Duration | None = None,
        everything: bool = False,
        dry_run: bool = False,
        step: str | None = None,
        message: str | None = None,
        key: str | None = None,
    ) -> Erased:
        """Destroy facts with their wordings and sources, on every branch and for all past times.

        Choose what to erase in exactly one of the six ways. Nothing undoes an erasure. Writers go
        on while the scope is looked through, and what they write meanwhile is covered too.

        Args:
            fact: One fact or several, each by its id or the start of just one id.
            subject: Erase all the facts of this subject.
            mentions: Erase whatever has this text, or one of these, in any letter case.
            older_than: Erase the facts whose last write was recorded longer ago, such as 365d.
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
        asked = ask(fact, subject, mentions, older_than, sources_older_than, everything)
        meta = make_commit_metadata(self._actor, step=step, message=message, key=key)
        return self._erase_as(asked, meta, bool(dry_run), sources_older_than)

    def _erase_as(
        self,
        asked: Asked,
        meta: CommitMetadata,
        dry_run: bool,
        sources_older_than: Duration | None = None,
    ) -> Erased:
        refuse_repeating(asked, meta)
        scope = self._address.scope
        # Any text that was asked for is left out, since a digest of it would confirm a guess.
        fingerprint = fingerprint_of("erase", asked.kind, meta.actor, meta.step, *asked.ids)
        with scrub.snapshot(self._database, scope) as (session, head):
            notes = _notes_on_messages(session, head, sources_older_than)
            if dry_run:
                refuse_if_held(session, head)
                done = self._receipt(session, Survey(session, head, asked))
                (contents := Contents(session, head)).load(done.facts)
                preview = list(map(contents.claim, done.facts))
                return replace(done, preview=preview, dry_run=True, notes=done.notes + notes)
            done = self._repeat(session, head, asked, meta.key, fingerprint)
        done = done or self._erase(asked, meta, fingerprint)
        done.notes.extend(notes)
        if done.mirror:
            try:
                done.not_reached[:0] = update_mirror_now(self._database, scope)
            except EverwasError as error:
                done.not_reached.insert(0, f"the mirror, until this is mended: {error}")
                raise Unfinished(
                    f"the ledger is erased, but its mirror is not: {error}", done
                ) from error
        return done

    def _receipt(self, session: Session, survey: Survey) -> Erased:
        """The receipt but for its commit. This may run under the lock, before anything is gone."""
        head, going = survey.head, survey.erasure
        mirrored = mirror.read_mirror(session, head)
        kinds = sorted(survey.kinds_of_names)
        aliases = names_left(session, head, going.facts)
        queries, held = count_queries(session, head, going.facts, going.calls)
        kept = f"a hold on another scope keeps the query of {count(held, 'recorded read')} there"
        return Erased(
            scope=self._address.scope,
            actor=self._actor,
            facts=sorted(survey.facts),
            texts=len(going.digests) + len(going.facts) - len(survey.facts),
            commits=survey.commits(),
            extractions=erasure.jobs_affected(session, head, going),
            keys=len({key for _, key in going.keys}),
            mirror=mirrored and mirrored.target,
            not_reached=[f"the name of some {kind}, which has that text" for kind in kinds]
            + BEYOND_REACH,
            notes=note_on_names_left(aliases) + [kept] * bool(held),
            queries=queries,
            aliases=aliases,
        )

    def _erase(self, asked: Asked, meta: CommitMetadata, fingerprint: str) -> Erased:
        scope = self._address.scope
        with scrub.surveyed(self._database, scope, self._actor, asked) as (writer, survey):
            session = writer.session
            if done := self._repeat(session, writer.head, asked, meta.key, fingerprint):
                return done
            done = self._receipt(session, survey)
            if last := scrub.carry_out(writer, survey, meta):
                done = replace(done, seq=last.seq, hash=last.hash, recorded_at=last.recorded_at)
            if meta.key:
                save_key(session, writer.head, UsedKey(meta.key, done.seq or 0, fingerprint))
        return done

    def _repeat(
        self, session: Session, head: Head, asked: Asked, key: str | None, fingerprint: str
    ) -> Erased | None:
        """Answer an erasure if its key has been used, or raise `Conflict` if for another request.

        The request is the same if all that it would take now was said after the first erasure.
        """
        if not (used := find_key(session, head, key)):
            return None
        used.expect(fingerprint)
        first = erasure.commits_ending_in(session, head, used.seq)
        then = first[-1].recorded_at if first else head.now
        done = self._receipt(session, survey := Survey(session, head._replace(now=then), asked))
        for name, seqs in done.commits.items():
            branch = read_head(session, BranchRef(done.scope, name))
            if commits_at(session, branch, seqs[:1])[0].recorded_at < then:
                raise used.conflict()
        if survey.erasure:
            done.not_reached.insert(0, "what has been said since; erase that under another key")
        ids = {key for commit in first for key in commit.erases or ()}
        facts = erasure.facts_among(session, head, ids)
        gone = ErasureSet(set(filter(is_id, ids)), {key for key in ids if not is_id(key)})
        done = replace(
            done, facts=facts, texts=len(ids) - len(facts), extractions=0, keys=0, queries=0
        )
        commits = Survey(session, head, Asked(asked.kind, lambda *_: gone)).commits()
        done = replace(done, commits=commits, repeated=True)
        return replace(done, seq=used.seq, hash=first[-1].hash, recorded_at=then) if first else done


def refuse_repeating(asked: Asked, meta: CommitMetadata) -> None:
    """Raise `InvalidInput` if the erasure's own commit would keep the text that is to go."""
    if asked.names and any(map(asked.names, filter(None, (meta.step, meta.message, meta.key)))):
        raise InvalidInput(
            "erase: its step and message are kept, as is its key, so they must not repeat that"
        )


def _notes_on_messages(session: Session, head: Head, age: Duration | None) -> list[str]:
    before = age is not None and ago(head, read_duration(age, "sources_older_than"))
    if not (left := before and old_messages(session, head, before)):
        return []
    return [
        f"this leaves {count(left, 'verbatim message')} of that age, since a message is a fact; "
        "`older_than` takes facts, and `retain` with `sources` takes messages too"
    ]


def ask(
    fact: object = None,
    subject: object = None,
    mentions: object = None,
    older_than: object = None,
    sources_older_than: object = None,
    everything: object = False,
) -> Asked:
    """Check the arguments of an erasure, which must choose just one way."""
    if not isinstance(everything, bool):
        raise InvalidInput(f"everything: expected true or false, got {excerpt(everything)}")
    ways = fact, subject, mentions, older_than, sources_older_than
    if sum(given is not None for given in ways) + everything != 1:
        raise InvalidInput(f"erase: give just one of {_ONE_OF}")
    if fact is not None:
        named = list(map(fact_reference, _listed(fact)))
        return Asked("facts", lambda finder, _: finder.facts(named), ids=sorted(set(named)))
    if subject is not None:
        name = check_words(subject, "subject")
        in_names, in_keys = Mention(name, whole_words=True), KeyMention([name])
        return Asked(
            "subject", lambda finder, _: finder.subject(name), in_names, in_keys, queries=in_names
        )
    if mentions is not None:
        return _mentioning(_listed(mentions))
    if older_than is not None:
        age = read_duration(older_than, "older_than")
        return Asked("older", lambda finder, head: finder.aged(Cutoffs(facts=ago(head, age))))
    if sources_older_than is not None:
        age = read_duration(sources_older_than, "sources_older_than")
        return Asked("sources", lambda finder, head: finder.sources(ago(head, age)))
    return Asked(
        "everything",
        lambda finder, _: finder.everything(),
        keys=lambda key: True,
        queries=lambda asked: True,
    )


def _mentioning(given: Sequence[object]) -> Asked:
    if not 0 < len(given) <= MAX_MENTIONS:
        raise InvalidInput(f"mentions: give from 1 to {MAX_MENTIONS:,} texts, not {len(given):,}")
    texts = [check_words(text, "mentions") for text in given]
    mention = Mention(*texts)
    # A short text would be found by chance in keys, which are mostly random.
    in_keys = [KeyMention(texts), *(Mention(text, whole_words=len(text) < 8) for text in texts)]
    return Asked(
        "mentions",
        lambda finder, _: finder.mentioning(mention),
        mention,
        lambda key: any(test(key) for test in in_keys),
        queries=mention,
    )


def _listed(given: object) -> Sequence[object]:
    return given if isinstance(given, list | tuple) else [given]
