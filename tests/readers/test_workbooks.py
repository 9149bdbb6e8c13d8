import openpyxl
import pytest
import xlwt

from qdrant_lir import Files
from tests.readers.inputs import make_ods_cell, make_ods_row, read_file, write_ods

HEADER = ["id", "crew", "text", "rate"]
ROWS = [[7, "Night", "a", 0.5], [8, None, "b", 2], [9, None, "c", None]]


def write_xlsx(name):
    book = openpyxl.Workbook()
    for row in (["Rota"], HEADER, *ROWS):
        book.active.append(row)
    for row in (3, 4, 5):
        book.active.cell(row, 1).number_format = "000"
        book.active.cell(row, 4).number_format = "0.0%"
    book.active.merge_cells("A1:D1")
    book.active.merge_cells("B3:B4")
    book.save(name)


def write_xls(name):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet")
    styles = [xlwt.easyxf(num_format_str=code) for code in ("000", "General", "General", "0.0%")]
    for row, values in enumerate([HEADER, *ROWS]):
        for column, value in enumerate(values):
            if value is not None:
                sheet.write(row, column, value, styles[column])
    sheet.merge(1, 2, 1, 1)
    book.save(name)


def write_opendocument(name):
    night = make_ods_cell("Night", attributes='table:number-rows-spanned="2"')
    write_ods(
        name,
        make_ods_row(*map(make_ods_cell, HEADER)),
        make_ods_row(make_ods_cell("007", 7), night, make_ods_cell("a"), make_ods_cell("50%", 0.5)),
        make_ods_row(
            make_ods_cell("008", 8),
            "<table:covered-table-cell/>",
            make_ods_cell("b"),
            make_ods_cell("2", 2),
        ),
        make_ods_row(make_ods_cell("009", 9), make_ods_cell(), make_ods_cell("c")),
        make_ods_row(
            make_ods_cell(attributes='table:number-columns-repeated="1024"'), repeated=1_000_000
        ),
    )


@pytest.mark.parametrize(
    ("name", "write"), [("a.xlsx", write_xlsx), ("a.xls", write_xls), ("a.ods", write_opendocument)]
)
def test_merged_cells_and_padded_numbers_read_as_the_sheet_shows_them(name, write):
    write(name)
    expected = [
        ("007", "", "a", {"crew": "Night", "rate": 0.5}),
        ("008", "", "b", {"crew": "Night", "rate": 2}),
        ("009", "", "c", {}),
    ]
    assert read_file(name) == (expected, [])


@pytest.mark.parametrize(
    ("number_format", "number", "id"),
    [
        ("00000\\-0000", 21340001, "02134-0001"),
        ('"A-"000', 7, "A-007"),
        ("000", 12345, "12345"),
        ("0.00", 7, "7"),
        ("#,##0", 1200, "1200"),
    ],
)
def test_only_formats_that_pad_with_zeros_count(number_format, number, id):
    book = openpyxl.Workbook()
    book.active["C2"], book.active["D2"], book.active["C3"], book.active["D3"] = (
        *("id", "text"),
        *(number, "a"),
    )
    book.active["C3"].number_format = number_format
    book.save("a.xlsx")
    assert read_file("a.xlsx") == ([(id, "", "a", {})], [])


def test_a_workbook_with_a_skipped_sheet_is_not_complete():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "text", "a"
    book.create_sheet("Other").append(["remark", "b"])
    book.save("a.xlsx")
    files = Files("a.xlsx", text_field="text")
    assert len(list(files)) == 1
    assert files.skipped == {'a.xlsx sheet "Other"': "no text field"}
    assert files.covers.complete_files == set()


def test_sheets_with_no_text_column_are_read_as_column_names_and_values():
    book = openpyxl.Workbook()
    for sheet, city in ((book.active, "Lisbon"), (book.create_sheet(), "Oslo")):
        for row in (["Hotel caps"], ["ID", "City", "Cap"], [1, city, 140], [2, None, 0]):
            sheet.append(row)
    book.save("a.xlsx")
    found, problems = read_file(".")
    assert (len({id for id, *_ in found}), problems) == (6, [])
    assert [(text, metadata) for _, _, text, metadata in found[:3]] == [
        ("notes: Hotel caps", {"notes": "Hotel caps"}),
        ("ID: 1\nCity: Lisbon\nCap: 140", {"ID": "1", "City": "Lisbon", "Cap": 140}),
        ("ID: 2\nCap: 0", {"ID": "2", "Cap": 0}),
    ]
