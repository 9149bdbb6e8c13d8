import gzip
import json
from datetime import date
from pathlib import Path

import docx
import fpdf
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from qdrant_lir import Files, limits
from qdrant_lir.errors import InputError
from qdrant_lir.readers.queries import read_queries
from tests.conftest import write_jsonl
from tests.readers.inputs import read_file

ROWS = [
    {"id": "007", "title": "Café", "text": 'He said "no", twice;\nthen left.', "year": "2020"},
    {"id": "7", "title": "", "text": "naïve “quotes”", "year": "1999"},
    {"id": "NA", "title": "None", "text": "long " * 40_000, "year": "2001"},
]
EXPECTED = [(row["id"], row["title"], row["text"], {"year": row["year"]}) for row in ROWS]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def build_table(delimiter=","):
    rows = [list(ROWS[0]), *(row.values() for row in ROWS)]
    return "".join(
        delimiter.join('"' + cell.replace('"', '""') + '"' for cell in row) + "\n" for row in rows
    )


CLEAN = {
    "a.jsonl": JSONL,
    "gaps.jsonl": "\n" + JSONL.replace("}\n", "}\r\n\r\n"),
    "bom.jsonl": JSONL.encode("utf-8-sig"),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "a.jsonl.gz": gzip.compress(JSONL.encode()),
    "a.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"count": 3, "rows": ROWS}),
    "lines.json": JSONL,
    "a.csv": build_table(),
    "A.CSV": build_table().replace('"id","title","text"', "ID, Title ,TEXT"),
    "a.tsv": build_table("\t"),
    "semicolons.csv": "sep=;\n" + build_table(";"),
    "windows.csv": build_table().replace("\n", "\r\n").encode("cp1252"),
    "unicode.tsv": build_table("\t").encode("utf-16-le"),
    "titled.csv": "Content\nExported today, by hand\n,,,\n" + build_table() + "\n,,,\n",
}


@pytest.mark.parametrize("name", CLEAN)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name):
    assert read_file(name, CLEAN[name]) == (EXPECTED, [])


def test_the_encoding_can_be_named():
    assert read_file("a.txt", "Łódź".encode("iso8859-2"), encoding="iso8859-2")[0][0][2] == "Łódź"


def test_parquet():
    pq.write_table(pa.Table.from_pylist(ROWS), "a.parquet")
    assert read_file("a.parquet") == (EXPECTED, [])


def test_excel_keeps_ids_as_typed():
    book = openpyxl.Workbook()
    for row in (
        ["Report"],
        [],
        ["ID", "Body", "Day", "Year"],
        [7, 42, date(2020, 1, 2), 2020],
        ["007", "b"],
    ):
        book.active.append(row)
    book.save("a.xlsx")
    expected = [("7", "", "42", {"Day": "2020-01-02", "Year": 2020}), ("007", "", "b", {})]
    assert read_file("a.xlsx") == (expected, [])


def test_word_html_and_markdown():
    word = docx.Document()
    word.add_paragraph("A paragraph.")
    word.add_table(1, 1).cell(0, 0).text = "A cell."
    word.save("a.docx")
    assert read_file("a.docx")[0][0][2].split() == ["A", "paragraph.", "A", "cell."]
    page = "<title>T &amp; U</title><style>p {}</style><script>x()</script><p>One</p><p>Two</p>"
    assert read_file("a.html", page)[0][0][1:3] == ("T & U", "One\n\nTwo")
    assert read_file("a.md", "---\r\na: 1\r\n---\r\n# Heading\r\nText")[0][0][1] == "Heading"


def test_a_hit_from_a_pdf_shows_its_page_and_a_scan_is_listed(index):
    for name, pages in (
        ("book.pdf", ["Tides rise twice a day.", "", "Onions sting."]),
        ("scan.pdf", [""]),
    ):
        pdf = fpdf.FPDF()
        pdf.set_font("helvetica")
        for text in pages:
            pdf.add_page()
            pdf.write(text=text)
        pdf.output(name)
    index.add(files := Files("book.pdf", "scan.pdf"))
    (hit,) = index.search("onions")
    assert (hit.source, hit.page, hit.text) == (str(Path("book.pdf").resolve()), 3, "Onions sting.")
    assert "OCR" in files.skipped["scan.pdf"]


def test_fields_can_be_named_and_nested_metadata_is_lifted():
    write_jsonl(
        "a.jsonl", [{"SKU": 5, "blurb": "b", "name": "n", "id": 1, "metadata": {"year": 2020}}]
    )
    found, _ = read_file("a.jsonl", id_field="sku", text_field="blurb", title_field="name")
    assert found == [("5", "n", "b", {"id": 1, "year": 2020})]


def test_a_record_with_no_id_keeps_one_as_its_file_changes():
    (first, twin), _ = read_file("a.csv", "text,n\nsame,1\nsame,2\n")
    assert first[0] != twin[0]
    assert read_file("a.csv", "text,n\nnew,0\nsame,5\n")[0][1][0] == first[0]


BROKEN = [
    (
        "a.jsonl",
        '{"text": "a"}\n{"text": \n{"text": "b"}',
        2,
        "a.jsonl line 2: This is not valid JSON",
    ),
    (
        "a.jsonl",
        '{"text": "a"}\n{"words": "b"}',
        1,
        'line 2: There is no text field (fields: "words")',
    ),
    ("a.jsonl", '{"text": null}', 0, "is null"),
    ("a.jsonl", "[" * 100_000, 0, "nested past the limit"),
    ("a.jsonl", '{"text": "é é é"}\n'.encode() * 50 + b'{"text": "\xff"}', 50, "--encoding"),
    ("a.json", '[{"text": "a"},\n}', 1, "line 2"),
    ("a.jsonl", '{"id": 1, "words": "a"}', 0, "--text-field"),
    ("a.csv", "id,text\n1,a, b\n2,c", 1, "line 2: The row has 3 cells"),
    ("a.csv", 'id,text\n1,"a\n2,b', 1, "line 2: The quotes in this row do not pair up"),
    ("a.csv", "text,id,id\nx,1,2", 0, 'Two columns are named "id"'),
    ("a.pdf", "not a PDF", 0, "a.pdf: Cannot read it"),
    ("a.xlsx", "not a workbook", 0, "a.xlsx: Cannot read it"),
    ("a.bin", "?", 0, "--format"),
    ("gone.csv", None, 0, "no such file"),
]


@pytest.mark.parametrize(
    ("name", "content", "good", "message"), BROKEN, ids=[case[3] for case in BROKEN]
)
def test_a_broken_file_gets_one_message_and_its_good_records_are_read(name, content, good, message):
    found, (problem,) = read_file(name, content)
    assert message in problem
    assert len(found) == good


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "RECORD", 1000)
    assert "limit of 1,000" in read_file("a.jsonl", "x" * 5000)[1][0]


def test_queries_are_records_or_lines():
    Path("q.txt").write_text("first\r\n\r\nsecond\r\n", encoding="utf-16")
    assert read_queries(Path("q.txt")) == {"1": "first", "3": "second"}
    with pytest.raises(InputError, match=r"line 2.*line 1"):
        read_queries(write_jsonl("q.jsonl", [{"_id": 1, "text": "a"}, {"_id": 1, "text": "b"}]))
