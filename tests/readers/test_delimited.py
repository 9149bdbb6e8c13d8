import csv
import io

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from tests.readers.inputs import read_file, read_texts

CELL = st.text("ab é1,;|\t\"'\n", max_size=12).map(lambda text: f"x{text}")


@seed(1)
@settings(max_examples=200, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(st.tuples(CELL | CELL.map('"{}'.format), CELL), min_size=1, max_size=6),
    columns=st.permutations(["id", "text", "title"]),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    name=st.sampled_from(["a.csv", "a.tsv"]),
)
def test_a_table_reads_back_as_written(rows, columns, delimiter, quoting, line_end, name):
    file = io.StringIO()
    writer = csv.DictWriter(
        file, columns, delimiter=delimiter, quoting=quoting, lineterminator=line_end
    )
    writer.writeheader()
    writer.writerows({"id": n, "text": a, "title": b} for n, (a, b) in enumerate(rows, 100))
    expected = [(str(n), title, text, {}) for n, (text, title) in enumerate(rows, 100)]
    assert read_file(name, file.getvalue()) == (expected, [])


@pytest.mark.parametrize("ids", ["1 2 3 4", "ann bob7 cy dee"])
@pytest.mark.parametrize(
    "cells",
    [
        ['"Yes" he said', "b", "c", "d"],
        ['"Never closed', "b", "c", "d"],
        ['"Opened here', "b", 'a 9"', "d"],
        ["a", '"Opened here', 'a 9"', 'a 5" nail'],
    ],
)
def test_a_tsv_with_no_quoting_keeps_its_rows_and_its_quotes(ids, cells):
    lines = [f"{id}\t{cell}\n" for id, cell in zip(ids.split(), cells, strict=True)]
    assert read_texts("a.tsv", "id\ttext\n" + "".join(lines)) == cells


def test_a_tsv_from_excel_keeps_a_cell_of_two_lines():
    assert read_texts("a.tsv", 'id\ttext\n1\t"one\n""two"""\n2\tb\n') == ['one\n"two"', "b"]


@pytest.mark.parametrize("bad", ['"She said "no" twice"', '"Never closed', '"Closed by row 4'])
@pytest.mark.parametrize("ids", ["1 2 3 4 5", "kx pa bo zu me"])
def test_a_stray_quote_in_a_csv_costs_one_row(ids, bad):
    ids, cells = ids.split(), ["a", bad, "c", 'a 9"' if "4" in bad else "d", "e"]
    found, (problem,) = read_file(
        "a.csv", "id,text\n" + "\n".join(map("{},{}".format, ids, cells, strict=True))
    )
    assert [document[0] for document in found] == ids[:1] + ids[2:]
    assert "line 3: The quotes" in problem


def test_a_value_that_looks_like_a_name_does_not_make_its_row_the_header():
    table = "Case,Body,Kind,Part\nA,one,Bug,Menu\nB,two,Question,Title\n\nC,three,Text,Id\n"
    assert read_texts("a.csv", table) == ["one", "two", "three"]


@pytest.mark.parametrize(
    "table",
    [
        "Case,Gist,Kind\n1,one,Bug\n2,two,Question\n3,three,Bug\n",
        "Case,Gist\nA,Content\nB,Bug\n",
        "Case,Gist,Kind\nA,one,Bug\n\nB,two,Question\n",
        ",Case,Gist\n0,A,Text\n1,B,Image\n",
        "Case,Gist,Kind\nid,text,Key\n",
        "Case\tGist\nA\tone, question, three\nB\ttwo\n",
        "Gist\none\nQuestion\nthree\n",
    ],
)
def test_a_table_with_no_text_column_is_read_by_its_real_columns(table):
    found = read_texts("a.csv", table)
    assert len(found) == len(table.split("\n", 1)[1].strip().replace("\n\n", "\n").split("\n"))
    assert all("Gist: " in text for text in found)


@pytest.mark.parametrize("above", ["sep=,\n", "Price list\n\n", "Details,,Values\n"])
def test_rows_above_a_header_with_no_text_column_are_skipped(above):
    found = read_texts("a.csv", above + "Plan,City,Seats\nBasic,Oslo,10\n")
    assert found == ["Plan: Basic\nCity: Oslo\nSeats: 10"]


def test_a_table_with_no_text_column_is_read_only_if_it_is_named():
    assert read_file("a.csv", "id,plan,seats\n7,Basic,\n8,Team,20\n") == (
        [
            ("7", "", "id: 7\nplan: Basic", {"id": "7", "plan": "Basic"}),
            ("8", "", "id: 8\nplan: Team\nseats: 20", {"id": "8", "plan": "Team", "seats": "20"}),
        ],
        [],
    )
    assert read_file(".") == ([], [])
    assert '"plan"' in read_file("a.csv", text_field="details")[1][0]
    assert read_texts("a.csv", "plan,seats\n") == []
    assert read_texts("a.csv", "1,2\n3,4\n") == [
        "column 1: 1\ncolumn 2: 2",
        "column 1: 3\ncolumn 2: 4",
    ]


@pytest.mark.parametrize(
    "notes", ["Content\n", "Exported by,Ada\n\n", "Exported:,2024-05-01\n", "Report,\n,\n"]
)
def test_notes_above_the_header_are_skipped(notes):
    assert read_texts("a.csv", notes + "id,text\n1,a\n2,b\n") == ["a", "b"]


@pytest.mark.parametrize(
    "table", ["Saved 2024-05-01, by Ada\n\nquestion,topic\nq,t\n", "Report\n\nquestion\nq\n"]
)
def test_notes_are_skipped_above_a_table_with_no_ids(table):
    assert read_texts("a.csv", table) == ["q"]


def test_columns_of_one_name_are_a_list():
    found, _ = read_file("a.csv", "id,text,label,label\n1,a,x,y\n2,b,,z\n3,c,,\n")
    assert [document[3] for document in found] == [{"label": ["x", "y"]}, {"label": ["z"]}, {}]
