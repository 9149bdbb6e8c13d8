import gzip
import tracemalloc

import openpyxl
import pytest
import xlwt
from openpyxl.worksheet.cell_range import CellRange

from qdrant_lir import limits
from tests.readers.inputs import make_ods_cell, make_ods_row, read_file, read_texts, write_ods


def build_small_workbook():
    book = openpyxl.Workbook()
    for row in (["text", "crew"], ["a", "Night"], ["b"]):
        book.active.append(row)
    return book


def write_stray_xlsx(name):
    book = build_small_workbook()
    book.active["IV30000"] = "x"
    book.save(name)


def write_stray_xls(name):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet")
    sheet.write(0, 0, "text")
    sheet.write(29_999, 255, "x")
    book.save(name)


def write_stray_ods(name):
    gap = make_ods_cell(attributes='table:number-columns-repeated="255"')
    far = make_ods_row(gap, make_ods_cell("x"))
    write_ods(name, make_ods_row(make_ods_cell("text")), make_ods_row(gap, repeated=29_998), far)


@pytest.mark.parametrize(
    ("name", "write"),
    [("a.xlsx", write_stray_xlsx), ("a.xls", write_stray_xls), ("a.ods", write_stray_ods)],
)
def test_a_stray_far_cell_is_refused_with_its_place(name, write):
    write(name)
    _, (problem,) = read_file(name)
    assert "row 30000 and column IV, past the limit" in problem


def test_a_huge_merged_range_fills_only_the_rows_that_exist():
    book = build_small_workbook()
    book.active.merged_cells.add(CellRange("B2:XFD1048576"))
    book.save("a.xlsx")
    assert [found[3] for found in read_file("a.xlsx")[0]] == [{"crew": "Night"}] * 2


def test_records_with_no_text_field_are_not_kept():
    read_texts("first.jsonl", '{"text": "Load the libraries before measuring."}')
    tracemalloc.start()
    try:
        _, (problem,) = read_file("a.jsonl", '{"a":1}\n' * 20_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "--text-field" in problem
    assert peak < 5 * 2**20


@pytest.mark.parametrize("bad", ["{", '{"a": 1}'])
def test_bad_records_past_a_limit_are_counted(bad):
    found, problems = read_file("a.jsonl", f"{bad}\n" * (limits.PROBLEMS + 7) + '{"text": "a"}')
    assert (len(found), len(problems)) == (1, limits.PROBLEMS + 1)
    assert "7 more records" in problems[-1]


@pytest.mark.parametrize("name", ["a.json.gz", "a.html.gz"])
def test_a_file_is_measured_unpacked(name, monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_FILE", 2**20)
    assert "limit of 1 MiB" in read_file(name, gzip.compress(b" " * 2**21))[1][0]


def test_a_workbook_is_measured_unpacked(monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_FILE", 2**20)
    book = build_small_workbook()
    for n in range(50):
        book.active.append([f"{n}" + "x" * 30_000])
    book.save("a.xlsx")
    assert "limit of 1 MiB" in read_file("a.xlsx")[1][0]


@pytest.mark.parametrize(
    ("name", "start", "value"),
    [("a.csv", "text\na", ","), ("a.csv", "text", ",a"), ("a.jsonl", '{"text": [', "[],")],
)
def test_a_very_wide_record_is_refused_before_it_is_parsed(name, start, value):
    assert "limit of 1,000,000 values" in read_file(name, start + value * (limits.VALUES + 1))[1][0]


def test_open_quotes_cannot_make_reading_endless(monkeypatch):
    monkeypatch.setattr(limits, "REREAD", 1000)
    assert "limit of 1,000 lines" in read_file("a.csv", "id,text\n" + 'x","y\n' * 500)[1][-1]
