"""The importers' readers of text, CSV, JSON, Markdown and chat markup."""

import gzip
import io
import json
import tracemalloc

import pytest

from everwas import InvalidInput
from everwas.ledger.base.times import Calendar
from everwas.workers.importers.chats.markup import shown_text
from everwas.workers.importers.files.csv_rows import csv_rows
from everwas.workers.importers.files.history import HistoryReader
from everwas.workers.importers.files.json_rows import json_rows
from everwas.workers.importers.files.markdown_facts import statements
from everwas.workers.importers.files.text import open_text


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


def field_of(heading):
    return heading if heading in ("subject", "object", "text") else None


def read_csv(text):
    return list(csv_rows(io.StringIO(text, newline=""), field_of))


def read_json(text):
    return list(json_rows(io.StringIO(text, newline="")))


def read_saved(folder, content, encoding=None):
    (folder / "saved").write_bytes(content)
    with open_text(folder / "saved", encoding, None) as (_, file):
        return [row for _, row in csv_rows(file, field_of)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_settles_the_encoding_whatever_is_stated(tmp_path, encoding):
    content = "\ufefftext\r\nZoë 🙂\r\n".encode(encoding)
    assert read_saved(tmp_path, content, "cp1252") == [{"text": "Zoë 🙂"}]


def test_another_encoding_is_never_guessed(tmp_path):
    content = "text\nAna\nZoë\n".encode("cp1252")
    with pytest.raises(InvalidInput, match="line 3: byte 0xEB is not UTF-8"):
        read_saved(tmp_path, content)
    assert read_saved(tmp_path, content, "cp1252")[1] == {"text": "Zoë"}


@pytest.mark.parametrize(
    ("content", "encoding", "cause"),
    [
        (gzip.compress(b"text\nAna", mtime=0), None, "compressed with gzip"),
        (b"PK\x03\x04", None, "save the sheet as CSV"),
        ("text\nAna".encode("utf-16-le"), None, "if it is UTF-16"),
        (b"text\nAna", "base64", "is not a text encoding"),
    ],
    ids=["gzip", "workbook", "unmarked", "codec"],
)
def test_a_file_that_is_not_text_is_named_for_what_it_is(tmp_path, content, encoding, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_saved(tmp_path, content, encoding)


@pytest.mark.parametrize(
    "saved",
    [
        "subject,object\nAna,1\nBo,2",
        "subject;object\r\nAna;1\r\nBo;2\r\n",
        "subject\tobject\rAna\t1\rBo\t2\r",
        '"subject"|"object"\n"Ana"|"1"\n"Bo"|"2"\n',
        "sep=;\nsubject;object\nAna;1\nBo;2\n",
        "My table,,\n\nsubject, object,\nAna, 1,\n,,\nBo, 2,\n\n",
        "subject,object\nAna,1\n\ufeffobject,subject\n2,Bo\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved):
    expected = [{"subject": "Ana", "object": "1"}, {"subject": "Bo", "object": "2"}]
    assert [row for _, row in read_csv(saved)] == expected


def test_a_row_is_placed_by_its_first_line_when_cells_span_several():
    assert read_csv('Title\nsubject,text\nAna,"a,\n""b"""\n,c\n') == [
        ("line 3", {"subject": "Ana", "text": 'a,\n"b"'}),
        ("line 5", {"text": "c"}),
    ]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("name,city\nAna,Bern\n", "not a history file"),
        ("subject,object,object\n", "line 1: the header has 'object' twice"),
        ("subject,object\nAna,1\nBo\n", "line 3: 1 cells.*cut off"),
        ("subject,object\nAna,Bern, CH\n", "line 2: 3 cells.*need quotes"),
        ('subject,object\nAna,"Bern\nBo,2\n', "line 2: not valid CSV"),
        ("Ana,1\nsubject,object\n", "line 1: this looks like a row"),
    ],
)
def test_a_broken_table_is_refused_with_its_line(saved, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_csv(saved)


@pytest.mark.parametrize(
    "saved",
    [
        '{"a":1}\n{"a":2}',
        '\r\n{"a":1}\r\n\r\n\ufeff{"a":2}\r\n',
        '{\n "a": 1\n}{\n "a": 2\n}',
        '[{"a":1},{"a":2}]',
        '[\n{"a":1},\n{"a":2},\n]\n',
    ],
)
def test_json_rows_read_the_same_as_lines_or_as_an_array(saved):
    assert [row for _, row in read_json(saved)] == [{"a": 1}, {"a": 2}]


def test_a_row_may_be_cut_by_the_read_buffer_at_any_character():
    row = {"text": 'é"\\🙂', "object": [-1.5e3, True, None]}
    text = json.dumps(row)
    for cut in range(len(text) + 1):
        assert read_json(" " * ((1 << 16) - cut) + text + "\n") == [("line 1", row)]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ('{"a":1}\n{"a":1,"a":2}', "line 2: the key 'a' is given twice"),
        ("{'a': 1}", "straight double quotes"),
        ('```json\n{"a":1}', "remove the Markdown fence"),
        ('{"a":1}\n// note', "line 2: .*JSON has no comments"),
        ('[{"a":1}\n{"a":2}]', "line 2: after row 1, expected a comma"),
        ('[{"a":1}', "the file ends before its ]"),
        ('[{"a":1}]\n{"a":2}', "line 2: there is more after the array"),
    ],
)
def test_broken_json_is_refused_with_its_line(saved, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_json(saved)
