"""Seeded damage to valid input. EVERWAS_TEST_FUZZ multiplies the number of cases."""

import copy
import hashlib
import json
import os
import random
import traceback

from everwas import InvalidInput
from everwas.ledger.base.display import printable
from everwas.ledger.format.records import digest

TIMES = [
    *("2021-03-15T12:00:00.5+01:00", "20210315T120000Z", "2021-03", "15.03.2021 12:00"),
    *("Mon, 15 Mar 2021 13:00:00 +0100", "Mar 15, 2021 12:00 PM GMT+2", "0001-01-01 00:00"),
    "31 December 9999 23:59",
]
SCALE = float(os.environ.get("EVERWAS_TEST_FUZZ", "1"))

PIECES = [
    *"\"',;:|{}[]()\\/-+.#~*`·“”→&% \t\r\n\0\x1b\x85\u2028\ufeff\u0301²٣İ\U0001f600\udc80",
    *("0", "-1", "99", "0000", "9999", "9" * 25, "9" * 5_000, "1e999", "NaN", "null", "true"),
    *("\\u0000", "\\ud800", "\\x00", "[" * 3_000, '{"a":' * 100, "**", " · ", " to ", "from "),
    *("0001-01-01", "9999-12-31", "T24:00", "+24:00", "+99", "Z", "forever", "infinity", "HEAD"),
]
VALUES = [
    *(None, True, False, 0, -1, 1, 2, 3, 1.5, 2**31, 2**63, 10**400, 1e308, float("nan")),
    *("", " ", "x", "\0", "\ud800", "x" * 3_000, "0" * 32, "f" * 64, "F" * 32, "g" * 32, "main"),
    *("0001-01-01T00:00:00.000000Z", "9999-12-31T23:59:59.999998Z", "infinity", "-infinity"),
    *("0001-01-01T00:00:00+14:00", "9999-12-31", "2020-01-05T00:00:00.000000Z", "in 99 years"),
    *([], [[]], [None], [1], ["x"], [{}], [[1, 1]], {}, {"a": None}, {"\0": 1}),
    {"\xe9": 1, "e\u0301": 2},
    json.loads("[" * 70 + "]" * 70),
    json.loads("[" * 600 + "]" * 600),
]


def garbled(rng, text):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randint(0, len(text))
        end = at + rng.choice([0, 0, 1, 1, 2, 5, 20, len(text)])
        elsewhere = text[rng.randint(0, len(text)) :][: rng.randint(1, 30)]
        text = text[:at] + rng.choice(["", elsewhere, *rng.sample(PIECES, 3)]) + text[end:]
    return text


def reshaped(rng, value, keys=()):
    """A JSON value with a part replaced, dropped, repeated, or added under one of `keys`."""
    root = [copy.deepcopy(value)]
    places = list(_places(root))
    parent, key = rng.choice(places)
    other, its_key = rng.choice(places)
    new, how = rng.choice([copy.deepcopy(other[its_key]), *rng.sample(VALUES, 3)]), rng.random()
    if how < 0.15 and parent is not root:
        del parent[key]
    elif how < 0.3 and isinstance(parent[key], str):
        parent[key] = garbled(rng, parent[key])
    elif how < 0.45 and isinstance(parent, list):
        parent.append(parent[key])
    elif how < 0.45 and keys:
        parent[rng.choice(keys)] = new
    else:
        parent[key] = new
    return root[0]


def _places(value, depth=0):
    if isinstance(value, list | dict) and depth < 12:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key], depth + 1)


def as_bytes(text):
    return text.encode(errors="surrogatepass")


def fuzz(cases, attempt, allowed=(InvalidInput,)):
    """Call `attempt` with a generator for each seed. Some must be taken, and some refused."""
    taken, refused, crashes = 0, 0, {}
    for seed in range(max(1, round(cases * SCALE))):
        try:
            attempt(random.Random(seed))
            taken += 1
        except allowed as error:
            refused += 1
            if printable(str(error)) != str(error) or len(str(error)) > 1_000:
                crashes.setdefault(str(error)[-20:], f"seed {seed}: says {error!r:.300}")
        except Exception as error:  # noqa: BLE001  # Reported below, once for each place.
            frames = traceback.extract_tb(error.__traceback__)[-3:]
            place = " ".join(f"{frame.name}:{frame.lineno}" for frame in frames)
            crashes.setdefault(place, f"seed {seed}: {error!r:.200} in {place}")
    assert not crashes, "\n".join(crashes.values())
    return taken, refused


def spelled(value):
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()


def read_chain(folder):
    """For each commit of an export, its content and its records. Bodies are parsed."""
    chain = []
    for file in sorted(folder.glob("verify/*/*.commit")):
        content, records = (
            list(map(json.loads, path.read_bytes().splitlines()))
            for path in (file.with_suffix(".content"), file)
        )
        chain.append(([c | {"body": json.loads(c["body"])} for c in content[1:]], records))
    return chain


def write_chain(folder, chain):
    """Write it back with the digests and hashes that fit it, as a faulty exporter would."""
    renamed, parent = {}, None
    for seq, (content, records) in enumerate(chain, 1):
        lines = []
        for each in content:
            if isinstance(each, dict) and "body" in each:
                each = each | {"body": spelled(each["body"])}
                if _is_hex(each.get("salt")) and _is_hex(old := each.get("digest")):
                    renamed[old] = each["digest"] = digest(each["salt"], each["body"])
            lines.append(spelled(each) + "\n")
        if parent and records and isinstance(records[0], dict):
            records = [records[0] | {"parent": parent}, *records[1:]]
        hashed = "".join(spelled(record) + "\n" for record in records)
        for old, new in renamed.items():
            hashed = hashed.replace(old, new)
        parent = hashlib.sha256(hashed.encode()).hexdigest()
        stem = folder / f"verify/0000/{seq:07}"
        stem.with_suffix(".commit").write_text(hashed)
        stem.with_suffix(".content").write_text(spelled({"hash": parent}) + "\n" + "".join(lines))


def _is_hex(text):
    return isinstance(text, str) and len(text) in (32, 64) and set(text) <= set("0123456789abcdefF")
