"""Keywords find a word however it is typed, and a date in the reader's zone, from one index."""

import gzip
import unicodedata

import psycopg
import pytest
from helpers import ROOT
from hosted import bag_of_words

from everwas import Embedder, Ledger
from everwas.ledger.db.connection import Connection

# Each text, and the ways in which someone may type a word of it.
TYPED = {
    "Il adore l'alpinisme": [
        "alpinisme",
        "l’alpinisme",
        "lalpinisme",
        "l`alpinisme",
        "L´ALPINISME",
    ],
    "Jusqu’à aujourd’hui": ["aujourd'hui", "aujourdhui", "jusqu'a"],
    "Parla dell’università": ["universita", "università", "universita'", "l'università"],
    "Qu'est-ce qu'Hélène préfère?": ["helene", "prefere", "d'Hélène"],
    "İzmir'de ışık yok": ["izmir", "IZMIR", "İZMİR", "izmirde", "isik", "IŞIK"],
    "Siobhán O’Brien": ["obrien", "o'brien", "Brien", "siobhan", "O'Brien's"],
    "Mieszka w Łodzi": ["lodzi", "ŁODZI"],
    "Søren fra Ærø": ["soren", "soeren", "aero", "ærø"],
    "Þórður Ågren": ["thordur", "agren", "aagren"],
    "Herr Müller, Hauptstraße": ["muller", "mueller", "hauptstrasse", "HAUPTSTRAẞE"],
    "Frau Schroeder, Gasse": ["Schröder", "Gaße"],
    "Đặng ở Đà Nẵng": ["dang", "nang"],
    "Novak Đoković": ["djokovic", "dokovic"],
    "Ma sœur": ["soeur"],
    "Un oeuf": ["œuf"],
    "Ștefan din Brașov": ["stefan", "Braşov"],
    "El col·legi": ["collegi", "col.legi", "coŀlegi"],
    "Oʻzbekiston": ["o'zbekiston", "o‘zbekiston", "ozbekiston"],
    "Gəncə": ["gence", "ganca"],
    "Пётр купил ёлку": ["петр", "елку", "ЁЛКУ", "елка"],
    "Семен любит мед": ["Семён", "мёд"],
    "Живёт в Казани": ["Казань"],
    "Старый за́мок": ["замок"],
    "Андрей": ["андреи"],
    "Сім’я з Ґалаґана": ["сім'я", "сімʼя", "сімя", "галагана"],
    "Київ": ["киів", "киiв", "киив"],
    "Қазақстан": ["казакстан"],
    "Кто-нибудь": ["ктонибудь", "нибудь"],
    "Send e‑mail over Wi-Fi": ["email", "e-mail", "wifi", "wi‐fi"],
    "A coworker": ["co-worker"],
    "Donau\u00addampfer": ["donaudampfer"],
    "Born in the U.S.A.": ["usa"],
    "COVID-19": ["covid19"],
    "They didn’t": ["didnt", "didn't"],
    unicodedata.normalize("NFD", "Crème brûlée"): ["creme", "brûlée"],
}


def found(memory, query, **more):
    return [hit.fact.text for hit in memory.search(query, mode="keyword", **more)]


def remember_all(memory, texts):
    with memory.commit() as tx:
        for text in texts:
            tx.remember(text)


@pytest.mark.parametrize("language", ["english", "russian"])
def test_a_word_is_found_as_people_type_it(url, scope, monkeypatch, language):
    monkeypatch.setenv("EVERWAS_LANGUAGE", language)
    with Ledger.open(url) as ledger:
        remember_all(memory := ledger.scope(scope), TYPED)
        missed = [
            query
            for text, queries in TYPED.items()
            for query in queries
            if found(memory, query)[:1] != [unicodedata.normalize("NFC", text)]
        ]
        assert missed == []
        assert memory.verify().ok


def test_the_spelling_that_was_typed_comes_first_and_counts_as_one_word(memory):
    remember_all(memory, ["все", "всё", "łaska", "laska", "Müller a", "Smith a"])
    assert found(memory, "всё") == ["всё", "все"]
    assert found(memory, "łaska") == ["łaska", "laska"]
    one, other = memory.search("Müller Smith", mode="keyword")
    assert one.score == pytest.approx(other.score)


@pytest.mark.parametrize("query", ["shell", "don", "well", "35"])
def test_no_word_is_made_up(memory, query):
    remember_all(memory, ["She'll come", "I don't", "We'll see", "Version 3.5"])
    assert found(memory, query) == []


def test_one_index_finds_each_zones_own_days(private):
    said = {
        "eve": "2024-12-31T23:30:00Z",
        "dawn": "2025-01-01T03:00:00Z",
        "before the clocks change": "2025-03-29T22:59:59Z",
        "after the clocks change": "2025-03-30T22:00:00Z",
        "leap": "2024-02-29T18:20:00Z",
    }
    for text, when in said.items():
        private.ledger.scope("s").add(text, extract="verbatim", said_at=when)
    expected = {
        "UTC": {
            "2024-12-31": "eve",
            "1 January": "dawn",
            "February 29": "leap",
            "30 February": "leap",
        },
        "Europe/Berlin": {
            "in December": "",
            "29 March": "before",
            "30 March": "after before",
            "March 31": "after",
        },
        "America/Los_Angeles": {
            "in January": "",
            "in December": "dawn eve",
            "2025": "after before",
        },
        "Asia/Kathmandu": {"February 29": "", "1 March": "leap", "January 2025": "dawn eve"},
    }
    for zone, days in expected.items():
        with Ledger.open(private.url, timezone=zone) as ledger:
            for query, words in days.items():
                hits = ledger.scope("s").search(query, mode="keyword")
                top = max((hit.explanation.bm25 for hit in hits), default=0)
                best = sorted(h.fact.text.split()[0] for h in hits if h.explanation.bm25 == top)
                assert " ".join(best) == words, (zone, query)
    builds = "SELECT count(*) FROM everwas.builds WHERE projection = 'keywords'"
    assert private.sql.execute(builds).fetchone() == (1,)


@pytest.mark.parametrize("large", [False, True])
def test_a_released_ledger_answers_while_its_keywords_are_rebuilt(
    make_database, cli, monkeypatch, large
):
    monkeypatch.setattr("everwas.projections.base._QUICKLY_BUILT", 0 if large else 1_000)
    monkeypatch.setattr("everwas.projections.base._COMMITS_AT_ONCE", 4)
    monkeypatch.setenv("EVERWAS_URL", url := make_database(bare=True))
    with psycopg.connect(url) as sql:
        dump = gzip.decompress((ROOT / "tests/format1/database.sql.gz").read_bytes())
        sql.execute(dump + b"; RESET ALL")
    assert cli("db", "upgrade").status == 0
    embedded = []
    model = Embedder("words", lambda texts: embedded.extend(texts) or bag_of_words(texts))
    with Ledger.open(url, embedder=model) as ledger, psycopg.connect(url, autocommit=True) as sql:
        memory = ledger.scope("team/one")
        memory.remember("Près de l'océan")

        def ask(*_):
            assert memory.search("tea", mode="vector")[0].fact.subject == "Bo"
            assert memory.search("tea", mode="keyword")[0].fact.subject == "Bo"
            assert found(memory, "ocean") == ["Près de l'océan"]
            return memory.search("tea", mode="keyword").notes

        assert ("an older keyword index answers" in str(ask())) == large
        ledger.catch_up(progress=ask)
        assert ask() == []
        assert set(embedded) == {"tea", "Près de l'océan"}
        variants = "SELECT variant FROM everwas.builds WHERE projection = 'keywords' AND branch = 0"
        assert {variant[:2] for (variant,) in sql.execute(variants)} == {"2 "}
        assert ledger.verify().ok


def test_the_first_search_of_a_chain_sends_statements_in_proportion(ledger, scope, monkeypatch):
    sent, send, counts = [], Connection.rows, []
    monkeypatch.setattr(Connection, "rows", lambda *given: sent.append(1) or send(*given))
    for depth in (5, 25):
        memory = ledger.scope(f"{scope} {depth}")
        for n in range(depth):
            memory.remember(subject="chain", predicate="is", object=n % 3, exclusive=True)
            memory = memory.branch(f"b{n}")
        sent.clear()
        assert [hit.fact.object for hit in memory.search("chain")] == [n % 3]
        counts.append(len(sent))
    assert counts[1] < 5.5 * counts[0]
