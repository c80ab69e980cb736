"""A search from start to end: gather candidates from each scope, rank them, fetch the facts."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pgvector import Vector

from ...ledger.base.display import excerpt
from ...ledger.base.times import Calendar
from ...ledger.errors import EverwasError, Locked, Unavailable
from ...ledger.model.english.time_mentions import Range
from ...ledger.model.entities import with_all_names
from ...ledger.model.fact_types import Types
from ...ledger.model.rendering import count, line_text
from ...ledger.model.results import Fact
from ...ledger.store.contents import erased_among
from ...ledger.store.declarations import vocabulary_at
from .candidates import Candidate
from .embedding import Embedder, Reranker, query_vector, refusal_note
from .gathering import Prepared, gather, term_weights
from .keywords import BASIC, SPEAKER, Keywords, meaning
from .passages import is_long
from .queries import Index
from .question import Question
from .quoting import best_passage
from .ranking import Explanation, Mode, Ranked
from .updates import newest_first
from .vectors import Vectors, model_of

_POOL, _VECTOR_POOL = 60, 20  # The fewest candidates that are fetched from each index.
EMBEDDED_BY_A_SEARCH = 256  # A larger backlog is left to the workers.
_WORDS_EMBEDDED = 40_000  # So is a backlog of more words than this.
_RERANKED = 30  # The fewest hits that a reranker is shown.
# The factor for a fact that was said at the query's time, if the query asks what was said then, and
# if it asks what happened then. People often tell of a thing some days later.
_SAID_THEN, _HAPPENED_THEN = 4.0, 1.4
OUTDATED = (
    "an older keyword index answers until workers or `catch_up` have built the new one; "
    "it may miss a link, or a word that is spelled another way"
)
_STARTS_ONLY = (
    "an older index answers until workers or `catch_up` have built the new one; "
    "only keywords find what is past the start of a long text"
)
_NAME = re.compile(r"(\w+)(?:['\u2019]s)?")


@dataclass(frozen=True)
class Hit:
    """A fact that a search found, with its score, its scope, and how the score came about.

    If the fact's text is long, `passage` is the part of it that matched best.
    """

    fact: Fact
    score: float
    scope: str
    explanation: Explanation
    passage: str | None = None


class Hits(list[Hit]):
    """The hits, best first.

    `mode` is the one that was used, `pending` the number of texts that only keywords could find,
    and `notes` says in words whatever kept the search from being all that was asked for.
    """

    mode: Mode
    pending: int
    notes: list[str]

    def __init__(self, hits: Iterable[Hit], mode: Mode, pending: int, notes: list[str]) -> None:
        super().__init__(hits)
        self.mode = mode
        self.pending = pending
        self.notes = notes


@dataclass(frozen=True)
class Searcher:
    """Runs searches with one process's language, calendar, fact types and embedding model.

    `earlier` gives the model of an older build of vectors by its name, if that model is still
    available.
    """

    keywords: Keywords
    calendar: Calendar
    types: Types
    vectors: Vectors | None
    earlier: Callable[[str], Embedder | None]

    def search(
        self,
        indexes: list[Index],
        query: str,
        mode: Mode,
        limit: int,
        reranker: Reranker | None,
        min_similarity: float | None = None,
    ) -> Hits:
        """Find the `limit` best facts for `query` in all of `indexes`, ranked together."""
        return self.answer(indexes, query, mode, limit, reranker, min_similarity)[0]

    def answer(
        self,
        indexes: list[Index],
        query: str,
        mode: Mode,
        limit: int,
        reranker: Reranker | None,
        min_similarity: float | None = None,
    ) -> tuple[Hits, Prepared]:
        """As `search`, and return the query too, ready for scoring more facts."""
        notes: list[str] = []
        now = indexes[0].moment if indexes else datetime.now(UTC)
        question = Question.read(
            _with_all_names(indexes, query), self.keywords.language, now, self.calendar
        )
        said = _times_said(indexes, question, notes) if question.about_saying else []
        asked = self._prepare(indexes, question.less_times() if said else question, mode, notes)
        if not question.about_saying and asked.weights.keys() & question.dates:
            said = _times_said(indexes, question, notes)  # Some messages are of that time.
        known = sum(index.known for index in indexes)
        pending = known - sum(index.embedded for index in indexes)
        used: Mode = mode if asked.vectors or not known else "keyword"

        wanted = max(limit, _RERANKED) if reranker else limit
        size = max(_VECTOR_POOL if mode == "vector" else _POOL, 2 * wanted)
        pool = [c for index in indexes for c in gather(index, asked, size, mode, said)]
        cosines = sorted((c.cosine for c in pool if c.cosine is not None), reverse=True)
        background = cosines[size - 1] if len(cosines) >= size else 0.0
        time_factor = (_SAID_THEN if question.about_saying else _HAPPENED_THEN) if said else 1.0
        # Without vectors, a hybrid search still has its other signals.
        ranker = asked.ranker("hybrid" if mode == "hybrid" else used, background, time_factor)
        ranked = ranker.rank(pool)
        if mode == "hybrid" and question.about_the_present and not said:
            ranked = newest_first(ranked, asked)
        if min_similarity is not None:
            ranked = [pair for pair in ranked if not _is_below(pair[0].cosine, min_similarity)]
        hits = _hits(indexes, ranked, wanted, asked)
        if min_similarity is not None and any(h.explanation.cosine is None for h in hits[:limit]):
            notes.append("some hits have no vector, so min_similarity could not be tried on them")
        if reranker and hits:
            hits = _rerank(reranker, query, hits, notes)
            erased = erased_since(indexes, [hit.fact for hit in hits])
            hits = [hit for hit in hits if (hit.scope, hit.fact.id) not in erased]
        return Hits(hits[:limit], used, pending, notes), asked

    def reword(self, asked: Prepared, text: str) -> Prepared:
        """Return `asked` with the vectors of `text`, or as it is if the model fails."""
        models = {index: self._choose_vectors(index) for index in asked.vectors}
        vectors = self._embed(models, text, []) if text != asked.question.text else None
        return replace(asked, vectors=vectors or asked.vectors)

    def _prepare(
        self, indexes: list[Index], question: Question, mode: Mode, notes: list[str]
    ) -> Prepared:
        """Weigh the question's terms and embed it, and note what the indexes lack."""
        failures = [] if mode == "keyword" else self._embed_backlog(indexes)
        models = {index: self._choose_vectors(index) for index in indexes}
        known = sum(index.known for index in indexes)
        pending = known - sum(index.embedded for index in indexes)
        refused = list({fact: None for index in indexes for fact in index.refused.values()})
        speakers = {SPEAKER + word.casefold() for word in _NAME.findall(question.text)}
        # A vector search needs the terms' frequencies only if it has to fall back on keywords.
        early = question.terms if mode != "vector" or pending or refused else []
        frequency, length = _frequencies(indexes, [*early, *speakers], question.dates)

        # A speaker's name is left out of what is embedded, where it would drown the rest of a short
        # query. The ranking counts who spoke separately.
        text = question.text
        if spoke := {term for term in speakers if frequency[term]}:
            rest = _NAME.sub(lambda m: "" if SPEAKER + m[1].casefold() in spoke else m[0], text)
            text = rest if _NAME.search(rest) else text
        vectors = self._embed(models, text, notes) if mode != "keyword" and known else {}
        if not vectors and early is not question.terms:
            frequency, length = _frequencies(indexes, question.terms, question.dates)
        if vectors and pending:
            notes.append(f"{count(pending, 'text')} not embedded yet; only keywords find those")
        notes += failures
        if mode != "keyword" and refused:
            notes.append(refusal_note(refused))
        if any(index.outdated for index in indexes):
            notes.append(OUTDATED)
        words = question.words if early or not vectors else []
        weights = term_weights([*words, *zip(question.dates)], frequency, known)
        return Prepared(question, weights, max(length / max(known, 1), 1.0), vectors, self.types)

    def _embed_backlog(self, indexes: list[Index]) -> list[str]:
        """Embed the texts that the workers have not come to, if they are few, and return notes."""
        if (vectors := self.vectors) is None:
            return []
        if any(vectors.backlog(index.vector_builds, index.known) for index in indexes):
            indexes[0].session.need_primary("some texts are not embedded yet")
        # While an older index or model answers, the new one is left to the workers.
        backlogs = {
            index: vectors.backlog(index.vector_builds, index.known)
            for index in indexes
            if not index.outdated and self._choose_vectors(index) in (None, vectors.embedder)
        }
        if sum(backlogs.values()) > EMBEDDED_BY_A_SEARCH:
            return []
        if sum(index.words_in_last(n) for index, n in backlogs.items() if n) > _WORDS_EMBEDDED:
            return []
        hasty = vectors.in_a_hurry
        for index in (index for index, backlog in backlogs.items() if backlog):
            try:
                index.vector_builds = [hasty.catch_up(index.session, index.head, index.known)]
            except (Unavailable, Locked) as error:
                index.session.rollback()
                return [f"the newest texts could not be embedded: {error}"]
        return []

    def _choose_vectors(self, index: Index) -> Embedder | None:
        """Pick the index's build of vectors, and return its model.

        That is the configured model's build or, until that one serves, the fullest earlier build.
        """
        if self.vectors is None:
            return None
        current = self.vectors.embedder
        serving = index.vector_builds
        for build in sorted(serving, key=lambda b: (b.variant != current.name, -b.checkpoint)):
            name = model_of(build)
            if model := current if name == current.name else self.earlier(name):
                index.vectors = build
                return model
        return None

    def _embed(
        self, models: dict[Index, Embedder | None], query: str, notes: list[str]
    ) -> dict[Index, Vector]:
        """Embed the query with the model of each index that has one. Note why if none can be."""
        by_model: dict[str, Vector] = {}
        vectors: dict[Index, Vector] = {}
        reason = "nothing is embedded yet" if self.vectors else "no embedding model is set"
        try:
            for index, model in models.items():
                if model and index.vectors and index.embedded and index.vectors.dimensions:
                    if model.name not in by_model:
                        vector = query_vector(model, query, index.vectors.dimensions)
                        by_model[model.name] = Vector(list(vector))
                    vectors[index] = by_model[model.name]
        except Unavailable as error:
            reason, vectors = str(error), {}
        if not vectors:
            notes.append(f"{reason}; this was a keyword search")
        elif self.vectors and (older := by_model.keys() - {self.vectors.variant}):
            notes.append(f"the index of {excerpt(min(older))} answers until the new one is whole")
        elif any(index.vectors and index.vectors.variant not in by_model for index in vectors):
            notes.append(_STARTS_ONLY)
        return vectors


def basic_facts(index: Index, most: int) -> list[Fact]:
    """Read the newest pinned and profile facts."""
    found = index.best_by_keyword(most, index.bm25({BASIC: 0.0}))
    return index.facts(candidate.fact for candidate in found.values())


def erased_since(indexes: list[Index], facts: list[Fact]) -> set[tuple[str, str]]:
    """Return the scope and id of each of these facts that has been erased since it was read."""
    ids = [fact.id for fact in facts]
    scopes = {index.scope: index for index in indexes} if ids else {}
    if scopes:
        indexes[0].session.keep_up()
    return {
        (scope, fact)
        for scope, index in scopes.items()
        for fact in erased_among(index.session, index.head, ids)
    }


def _with_all_names(indexes: list[Index], query: str) -> str:
    """Where the query names an entity, add the other names that the scopes' aliases give it."""
    aliased = {index.scope: index for index in indexes if index.at.head.vocabulary}
    known = (
        vocabulary_at(index.session, index.at.head, index.at.seq) for index in aliased.values()
    )
    return with_all_names(query, [vocabulary.entities for vocabulary in known])


def _is_below(cosine: float | None, least: float) -> bool:
    return cosine is not None and cosine < least


def _frequencies(
    indexes: list[Index], terms: list[str], dates: Mapping[str, Sequence[Range]]
) -> tuple[Counter[str], int]:
    frequency = Counter[str]()
    for index in indexes:
        frequency.update(index.frequencies(terms, dates))
    return frequency, sum(index.total_length for index in indexes)


def _times_said(indexes: list[Index], question: Question, notes: list[str]) -> list[Range]:
    """Find, for each time that the question names, its latest range in which anything was said."""
    said: list[Range] = []
    for time in (time for time in question.times if time.sure):
        ranges = question.ranges_of(time)
        if found := [r for index in indexes if (r := index.first_with_a_write(ranges))]:
            said.append(max(found))
        elif question.about_saying:
            phrase = question.text[time.start : time.stop]
            notes.append(f"nothing was said at the time of {excerpt(phrase)}")
    return said


def _hits(indexes: list[Index], ranked: Ranked, wanted: int, asked: Prepared) -> list[Hit]:
    """Read the facts of the first `wanted` candidates, skipping any that were just erased."""
    hits: list[Hit] = []
    any_layer = {index.scope: index for index in indexes}
    while ranked and (missing := wanted - len(hits)):
        best, ranked = ranked[:missing], ranked[missing:]
        facts = {
            (scope, fact.id): fact
            for scope, index in any_layer.items()
            for fact in index.facts(c.fact for c, _ in best if c.index.scope == scope)
        }
        hits += (
            Hit(fact, why.score, c.index.scope, why, _passage(fact, c, asked))
            for c, why in best
            if (fact := facts.get((c.index.scope, c.fact)))
        )
    return hits


def _passage(fact: Fact, found: Candidate, asked: Prepared) -> str | None:
    # A fact with a short text may still have a long object, but has then no part worth quoting.
    if not is_long(fact.text):
        return None
    vector = asked.vectors.get(found.index)
    cosines = found.index.cosine_of_passages(found.doc, vector) if vector else {}
    return best_passage(meaning(fact), asked.weights, cosines, asked.question.language)


def _rerank(reranker: Reranker, query: str, hits: list[Hit], notes: list[str]) -> list[Hit]:
    try:
        given = reranker(query, [line_text(hit.fact, hit.passage) for hit in hits])
        scores = [None if score is None else float(score) for score in given]
        if len(scores) != len(hits) or not all(math.isfinite(score or 0) for score in scores):
            raise Unavailable(f"it did not give a number for each of {len(hits)} texts")
    except (EverwasError, TypeError, ValueError) as error:
        notes.append(f"the reranker failed, so this is the order before it: {error}")
        return hits
    rescored = (
        replace(hit, score=score, explanation=replace(hit.explanation, reranked=score))
        for hit, score in zip(hits, scores, strict=True)
        if score is not None
    )
    best = iter(sorted(rescored, key=lambda hit: -hit.score))
    if refused := scores.count(None):
        notes.append(f"the reranker refused {count(refused, 'text')}; each keeps its place")
    return [hit if score is None else next(best) for hit, score in zip(hits, scores, strict=True)]
