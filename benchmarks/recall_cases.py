"""Two-hop questions, updated statements and other languages, on model-labelled cases."""
# ruff: noqa: RUF001  # The letters that look like others are meant.

import argparse
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import product

from common import load, medians, throwaway

from everwas import Ledger, Memory

START = datetime(2024, 1, 1, tzinfo=UTC)
HUB_LINKS = 10_000

FIRST = "Ana Bo Chidi Dana Emil Farah Goran Hana Ivo Jun"
LAST = "Okafor Silva Novak Haddad Lindqvist Tanaka"
SERVICES = "billing search ledger gateway mailer catalog", "api worker cache store proxy ui db job"
CITIES = "Oslo Leeds Porto Lyon Graz Turin Ghent Brno"
# Each question has the predicates of its two links. The first leads to a person, from either side.
TWO_HOPS = [
    ("Who does the owner of {} report to?", "OWNS", "REPORTS_TO"),
    ("Where does the person who maintains {} live?", "MAINTAINED_BY", "LIVES_IN"),
    ("Who is the boss of whoever owns {}?", "OWNS", "REPORTS_TO"),
    ("Which city is the maintainer of {} based in?", "MAINTAINED_BY", "LIVES_IN"),
    ("Where does the manager of {} live?", "REPORTS_TO", "LIVES_IN"),
]
# A question, an answer, and a later statement that replaces the answer.
UPDATES = """
    Where do I live?|I live in Leeds|I moved to York
    Where do I work?|I work at Acme|I joined Globex last week
    What car do I drive?|I drive a Honda Civic|I just bought a Tesla
    What is my job?|My job is teaching maths|I became a nurse
    What phone do I use?|I use an iPhone as my phone|I switched to a Pixel
    Who is my manager?|My manager is Priya|I report to Tom now
    What do I drink in the morning?|I drink coffee every morning|I have switched to green tea
    Do I eat meat?|I eat meat most days|I went vegetarian
    Which editor do I use?|My editor is Vim|I moved over to VS Code
    What is my favourite colour?|My favourite colour is blue|These days I like green best
    Which gym do I go to?|I go to the gym at PureGym|I joined Virgin Active
    When is the launch?|The launch is on 3 March|We postponed the release to April
    What instrument do I play?|I play the piano|I gave up piano and took up the cello
    Which bank do I use?|I bank with Barclays|I moved my account to Monzo
    What am I studying?|I am studying physics|I changed my major to history
    Am I single?|I am single|I got married in June
    How do I get to work?|I get to work by bus|I started cycling to the office
    Which database do we use?|We use MySQL as our database|We migrated to Postgres
    How much is my rent?|My rent is 900 a month|The landlord raised it to 1,050
    Do I smoke?|I smoke ten a day|I quit cigarettes
    What language am I learning?|I am learning French|I dropped French and started Spanish
    Who is my doctor?|My doctor is Dr Patel|My new GP is Dr Evans
    What laptop do I have?|I have a Dell laptop|I replaced it with a MacBook
    Which team am I on?|I am on the payments team|I transferred to the search group
    How many cats do I have?|I have two cats|I adopted a third kitten
    What is my email address?|My email address is al@old.example|Write to al@new.example from now on
"""
# A statement, a question in its language that has none of its main words, and one in English.
LANGUAGES = {
    "Cyrillic": """
        Мы завели щенка|У кого есть собака?|Who has a dog?
        Счёт до сих пор не оплачен|Какие у нас долги?|Which bill is overdue?
        Она играет на виолончели|Кто занимается музыкой?|Who is a musician?
        У него аллергия на орехи|Какую еду ему нельзя?|What food must he avoid?
        Рейс вылетает во вторник|Когда самолёт?|When is the plane?
        Я работаю хирургом в больнице|Кто здесь врач?|Who is a doctor?""",
    "Han": """
        我们养了一只小狗|谁有宠物？|Who has a dog?
        发票还没有付款|欠了什么钱？|Which bill is overdue?
        她会拉大提琴|谁懂音乐？|Who is a musician?
        他对坚果过敏|什么食物不能吃？|What food must he avoid?
        航班星期二出发|飞机什么时候走？|When is the plane?
        我在医院做外科手术|谁是大夫？|Who is a doctor?""",
    "Arabic": """
        تبنينا جروا صغيرا|من عنده كلب؟|Who has a dog?
        الفاتورة لم تدفع بعد|ما هي ديوننا؟|Which bill is overdue?
        هي تعزف على الكمان|من يحب الموسيقى؟|Who is a musician?
        لديه حساسية ضد المكسرات|أي طعام يجب أن يتجنبه؟|What food must he avoid?
        الرحلة تقلع يوم الثلاثاء|متى موعد الطائرة؟|When is the plane?
        أعمل جراحا في المستشفى|من هو الطبيب؟|Who is a doctor?""",
    "Devanagari": """
        हमने एक पिल्ला गोद लिया|किसके पास कुत्ता है?|Who has a dog?
        बिल का भुगतान अभी बाकी है|हम पर कितना कर्ज़ है?|Which bill is overdue?
        वह वायलिन बजाती है|संगीत कौन जानता है?|Who is a musician?
        उसे मूंगफली से एलर्जी है|कौन सा खाना मना है?|What food must he avoid?
        उड़ान मंगलवार को निकलती है|हवाई जहाज़ कब है?|When is the plane?
        मैं अस्पताल में सर्जन हूँ|डॉक्टर कौन है?|Who is a doctor?""",
}


def rows_of(table: str) -> list[list[str]]:
    return [line.strip().split("|") for line in table.strip().splitlines()]


def first_hit(memory: Memory, query: str) -> str:
    return next((hit.fact.text for hit in memory.search(query)), "")


def company(rng: random.Random) -> Iterator[tuple[str, str, str]]:
    people = [" ".join(name) for name in product(FIRST.split(), LAST.split())]
    for person in people:
        yield person, "REPORTS_TO", rng.choice([other for other in people[::7] if other != person])
        yield person, "LIVES_IN", rng.choice(CITIES.split())
        yield person, "SPEAKS", rng.choice(["French", "Polish", "Hindi"])
        yield person, "MEMBER_OF", rng.choice(["Platform", "Growth", "Data"])
    for service in map("-".join, product(*(words.split() for words in SERVICES))):
        yield rng.choice(people), "OWNS", service
        yield service, "MAINTAINED_BY", rng.choice(people)
        yield service, "WRITTEN_IN", rng.choice(["Go", "Rust", "Python"])
        yield service, "RUNS_ON", rng.choice(["Kubernetes", "Nomad"])


def as_rows(triples: list[tuple[str, str, str]]) -> Iterator[dict[str, str]]:
    return ({"subject": s, "predicate": p, "object": o} for s, p, o in triples)


def two_hops(ledger: Ledger) -> None:
    memory, triples = ledger.scope("company"), list(company(random.Random(1)))
    load(memory, as_rows(triples))
    ledger.catch_up()
    for question, first, second in TWO_HOPS:
        found = []
        for link in (triple for triple in triples if triple[1] == first):
            start, person = (link[2], link[0]) if first == "OWNS" else (link[0], link[2])
            [onward] = (triple for triple in triples if triple[:2] == (person, second))
            shown = memory.context(question.format(start), max_tokens=400).facts
            found.append({link, onward} <= {(f.subject, f.predicate, f.object) for f in shown})
        print(f"{sum(found)} of {len(found)} with both links in 400 tokens: {question}")


def hub(ledger: Ledger) -> None:
    """Both scopes have as many facts. In one of them, the person in the middle is in them all."""
    calls = {}
    for name in ("hub", "no hub"):
        owners = ["Dana" if name == "hub" else f"owner {n}" for n in range(HUB_LINKS)]
        triples = [("Dana", "REPORTS_TO", "Eve"), ("Dana", "OWNS", "Atlas")]
        triples += [(owner, "OWNS", f"thing {n}") for n, owner in enumerate(owners)]
        load(memory := ledger.scope(name), as_rows(triples))
        calls[name] = lambda m=memory: m.context(TWO_HOPS[0][0].format("Atlas"), max_tokens=400)
        print(f"{name}: the second link is shown: {'REPORTS_TO Eve' in calls[name]()}")
    for name, seconds in medians(calls, 5, 5).items():
        print(f"{name}: {seconds * 1000:.1f} ms a context")


def updates(ledger: Ledger) -> None:
    """All the statements are in one scope, so that each is a distraction from the others."""
    memory, cases = ledger.scope("updates"), rows_of(UPDATES)

    def firsts(column: int) -> list[str]:
        for n, case in enumerate(cases):
            memory.add(
                case[column], extract="verbatim", said_at=START + timedelta(100 * column + n)
            )
        return [first_hit(memory, case[0]) for case in cases]

    before, after = firsts(1), firsts(2)
    kinds = {"the first answer, before any update": (before, 1), "the update": (after, 2)}
    for name, (found, column) in (kinds | {"the outdated answer": (after, 1)}).items():
        right = sum(text == case[column] for text, case in zip(found, cases, strict=True))
        print(f"{right} of {len(cases)} first hits are {name}")


def languages(ledger: Ledger) -> None:
    for script, table in LANGUAGES.items():
        memory, cases = ledger.scope(script), rows_of(table)
        load(memory, ({"text": case[0]} for case in cases))
        own, english = (
            sum(first_hit(memory, case[column]) == case[0] for case in cases) for column in (1, 2)
        )
        print(f"{script}: {own} of {len(cases)} right in its language, and {english} from English")


def main() -> None:
    parts = {part.__name__: part for part in (two_hops, hub, updates, languages)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--embedder", default="local")
    given = parser.parse_args()
    with throwaway(embedder=given.embedder) as ledger:
        parts[given.part](ledger)


if __name__ == "__main__":
    main()
