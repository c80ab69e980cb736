"""The importers' readers of text, CSV, JSON, Markdown and chat markup."""

import json
import tracemalloc

import pytest

from everwas.ledger.base.times import Calendar
from everwas.workers.importers.chats.markup import shown_text
from everwas.workers.importers.files.history import HistoryReader
from everwas.workers.importers.files.markdown_facts import statements


@pytest.mark.parametrize("form", ["lines", "array", "csv"])
def test_a_file_is_streamed_and_reports_progress(tmp_path, form):
    rows = [{"text": f"{n} " + "word " * 400} for n in range(3_000)]
    saved = {"array": json.dumps(rows), "csv": "text\n" + "\n".join(row["text"] for row in rows)}
    (tmp_path / "big").write_text(saved.get(form) or "\n".join(map(json.dumps, rows)))
    seen = []
    tracemalloc.start()
    try:
        with HistoryReader("a", Calendar()).rows(tmp_path / "big", seen.append) as read:
            assert sum(1 for _ in read) == 3_000
        assert tracemalloc.get_traced_memory()[1] < seen[-1] / 5
    finally:
        tracemalloc.stop()
    assert seen == sorted(seen)
    assert seen[0] < seen[-1] == (tmp_path / "big").stat().st_size


PAGE = """\
---
type: person
---
# Pia [Strength: High]
<!-- a comment
on two lines -->
## **Core** [ALWAYS_LOAD]
• **Role:** vet<br>and farmer
    ↳ Since: 2019 [Strength: Low]
◦Swims on
  Mondays
/END Core

### Other [RECENT_LOAD]
/START Other
> Knows [Bo](people/bo.md#top; assoc=kin), [[cy|Cy]] and [a blog](https://a.example)

1) [x] Paid 2*3*4 in `List<int>` ![a photo](p.png)
- ~~Has a horse~~
* * *
-5 degrees is cold.
---
| Goat | Age |
|---|---|
| Hilda | 3 |

[ref]: https://b.example
## SEMANTIC INDEX
{"name": "Pia"}
"""


def test_no_markup_of_a_page_becomes_a_fact():
    assert list(statements(PAGE.replace("\n", "\r\n"))) == [
        ("Core", "Role: vet and farmer", True, None),
        ("Core", "Since: 2019", True, None),
        ("Core", "Swims on Mondays", True, None),
        ("Other", "Knows Bo, Cy and a blog (https://a.example)", True, None),
        ("Other", "Paid 2*3*4 in List<int>", True, True),
        ("Other", "-5 degrees is cold.", True, None),
        ("Other", "Goat: Hilda; Age: 3", True, None),
    ]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("Hourly \ue200cite\ue202turn0search1\ue202turn0news2\ue201.", "Hourly."),
        ('In \ue200entity\ue202["city","Graz","Austria"]\ue201 now', "In Graz now"),
        ("See \ue200url\ue202this\ue202https://a.example\ue201", "See this (https://a.example)"),
        ('\ue200image_group\ue202{"query":\n["ferry"]}\ue201\nLook', "Look"),
        ("\ue203It runs.\ue204 \ue200filecite\ue202turn0file0", "It runs."),
        ("It runs【11†source】.", "It runs."),
        ("It runs :contentReference[oaicite:0]{index=0}. citeturn0search3", "It runs."),
        (':::writing{variant="email"}\nDear Ana\n:::', "Dear Ana"),
        ("<antThinking>Hm</antThinking>\n<antArtifact id='a'>A poem</antArtifact>", "A poem"),
        ("<think>Hm\n</think>Yes<|im_end|>", "Yes"),
        ("So\n```\nThis block is not supported on your current device yet.\n```\nyes", "So\nyes"),
        ('<div class="markdown prose"><p>A &lt; <b>B</b></p><p>C</p></div>', "A < B\nC"),
        ("**Use** `<think>` in 【注意】 \uf8ff\n```\n:::\n<cite>x</cite>\n```", None),
        ("A <think> tag starts its reasoning.", None),
    ],
)
def test_an_apps_markers_are_not_text(given, expected):
    assert shown_text(given, "assistant") == (expected or given)
