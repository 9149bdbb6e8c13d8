from pathlib import Path

import pytest

from qdrant_lir import Files
from tests.conftest import get_ids
from tests.readers.inputs import read_document, read_properties, read_texts


def test_declared_charset_is_used():
    page = '<meta charset="iso-8859-2"><title>Łańcut</title><p>Żubr'.encode("iso-8859-2")
    parsed = read_document("town.html", page)
    assert (parsed.title, parsed.text) == ("Łańcut", "Żubr")


def test_utf8_overrides_a_stale_charset_declaration():
    assert read_texts("town.html", '<meta charset="iso-8859-2"><p>Żubr') == ["Żubr"]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<div>" * 2000 + "bottom", "bottom"),
        ("<html><body><p>in</p></body></html><p>out", "in\n\nout"),
        ("<p><b>W</b>ater is H<sub>2</sub>O: set<i>Flow</i>Rate", "Water is H2O: setFlowRate"),
        ("<p>one<br>two</p><script>x()</script><style>p{}</style>", "one\ntwo"),
        ("<ol><li>Heat<li>Pour</ol>", "1. Heat\n2. Pour"),
        ("<ol type=I start=14><li>Heat<li value=40>Pour</ol>", "XIV. Heat\nXL. Pour"),
        ("<ol type=a start=3><li>Heat</ol>", "c. Heat"),
        ("10<sup>6</sup> on the 1<sup>st</sup>, 101<sub>2</sub>", "10^6 on the 1st, 101_2"),
        ("<math><mfrac><mn>1</mn> <msup><mn>2</mn><mn>8</mn></msup></mfrac></math>", "1/2^8"),
        ("Pay <del>50</del><ins>70</ins>", "Pay ~~50~~ 70"),
        ("<ruby>図<rt>と</rt>書<rt>しょ</rt></ruby>", "図書"),
        ("<pre><span>if</span> a:\n    b(<i>1</i>)</pre>", "```\nif a:\n    b(1)\n```"),
    ],
    ids=lambda value: value[:20],
)
def test_markup_is_rendered_as_visible_text(markup, text):
    assert read_texts("page.html", markup) == [text]


def test_headings_become_sections_with_their_anchors():
    parsed = read_document(
        "page.html", '<h1>Pumps</h1><p>All.<h2 id="prime">Priming</h2><p>Fill it.'
    )
    assert [(s.level, s.heading, s.anchor) for s in parsed.sections] == [
        (1, "Pumps", ""),
        (2, "Priming", "prime"),
    ]
    assert parsed.text[parsed.sections[1].start :] == "Priming\n\nFill it."


@pytest.mark.parametrize("menu", ["<nav>{}</nav>", '<div class="top-menu">{}</div>', "<ul>{}</ul>"])
def test_menu_and_footer_are_not_indexed(index, menu):
    links = "".join(f'<li><a href="/{n}">{n} policy</a>' for n in ("refund", "privacy", "cookie"))
    pages = {"back": "Send goods back and we return your money.", "oven": "The oven heats fast."}
    Path("site").mkdir()
    for name, text in pages.items():
        Path(f"site/{name}.html").write_text(
            f"{menu.format(links)}<p>{text}</p><footer>See our refund policy.</footer>"
        )
    index.add(Files("site", root="site"))
    assert index.search("refund policy", mode="bm25") == []
    assert get_ids(index.search("refund policy"))[0] == "back.html"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><td>A<td><td>x|y", ["| A |  | x\\|y |"]),
        ("<tr><td colspan=2>A<td>9", ["| A |  | 9 |"]),
        ("<tr><td rowspan=2>A<td>1<td>2<tr><td>3<td>4", ["| A | 1 | 2 |", "| A | 3 | 4 |"]),
        ("<tr><td><td><p>1<p>2<td>", ["|  | 1 2 |  |"]),
    ],
)
def test_table_cells_stay_in_their_columns(rows, expected):
    table = f"<table><caption>Plans</caption><thead><tr><th>a<th>b<th>c<tbody>{rows}</table>End"
    (text,) = read_texts("page.html", table)
    header = ["| a | b | c |", "| --- | --- | --- |"]
    assert text.split("\n") == ["Plans", "", *header, *expected, "", "End"]


@pytest.mark.parametrize(
    ("author", "created", "expected"),
    [
        ("Ida Roe", "2021-03-04", {"author": "Ida Roe", "created": "2021-03-04"}),
        ("Admin", "2021-03-04T05:06Z", {"created": "2021-03-04T05:06:00+00:00"}),
        ("", "last spring", {}),
        ("(unknown)", "1970-01-01T00:00:00Z", {}),
    ],
)
def test_meta_elements_become_metadata_unless_they_are_placeholders(author, created, expected):
    markup = f'<meta name="Author" content="{author}"><meta name="date" content="{created}">Text'
    assert read_properties("page.html", markup) == expected
