from datetime import date
from unicodedata import normalize

import pytest

from qdrant_lir import Document
from qdrant_lir.errors import UsageError
from tests.conftest import get_ids, make_filler

METADATA = {
    "json": {
        "year": 2020,
        "zip": 7,
        "price": 9.5,
        "ok": True,
        "day": "2020-12-31T15:00:00",
        "tags": ["a", "b"],
    },
    "csv": {
        "year": "2020",
        "zip": "007",
        "price": "9.50",
        "ok": "TRUE",
        "day": "2021-01-01",
        "v": "1.10",
    },
    "old": {"year": "1999.0", "ok": False, "day": date(1999, 5, 1), "tags": ["b|c"], "v": "1.1"},
    "odd": {"first name": "x=y", 'a"[0]': 1, "author": {"born": 1950}, "year": "unknown"},
}
CASES = [
    ({"year": 2020}, "csv json"),
    ("year=2020", "csv json"),
    ("year=1999", "old"),
    ("year>=2020", "csv json"),
    ("year < 2020", "old"),
    ("year!=2020", "odd old"),
    ("year=1999|unknown", "odd old"),
    ({"year": [1999, "unknown"]}, "odd old"),
    ({"year": {">": 1990, "lt": 2000}}, "old"),
    (["year>=1999", "ok=true"], "csv json"),
    ({"ok": False}, "old"),
    ("zip=007", "csv"),
    ("zip=7", "json"),
    ("price=9.50", "csv json"),
    ("v=1.10", "csv"),
    ("day<=2020-12-31", "json old"),
    ("day>2020-12-31", "csv"),
    ("day=2020-12-31", "json"),
    ({"day": {">=": date(2020, 1, 1)}}, "csv json"),
    ("day<2020-12-31T16:00:00+02:00", "old"),
    ("tags=b", "json"),
    (r"tags=b\|c", "old"),
    ("first name=x=y", "odd"),
    ('a"[0]>0', "odd"),
    ("author.born<2000", "odd"),
    ("id=old|odd", "odd old"),
]


def test_filters_do_not_depend_on_the_type_of_a_stored_value(any_index):
    any_index.add(Document(id, "some text", metadata=metadata) for id, metadata in METADATA.items())
    found = [" ".join(sorted(get_ids(any_index.search("text", where=where)))) for where, _ in CASES]
    assert list(zip((where for where, _ in CASES), found, strict=True)) == CASES


def test_three_documents_in_a_thousand_are_found_in_every_mode(index):
    index.add(
        Document(str(n), make_filler(n), metadata={"rare": n % 400 == 7}) for n in range(1000)
    )
    for mode in ("hybrid", "rerank", "dense", "bm25", "tokens"):
        assert sorted(get_ids(index.search("canal inspected", where="rare=true", mode=mode))) == [
            "407",
            "7",
            "807",
        ]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("yaer=2020", 'No document has the field "yaer". Did you mean "year"'),
        ("colour!=red", "Fields include: file.extension, file.modified, topic, year"),
        ("year", "is no filter"),
        ("year=>2020", "is no filter"),
        ("year>soon", "needs one number"),
        ("topic>5", 'No document has a number in "topic"'),
        ({"year": {"near": 1}}, "is no comparison"),
        ({"year": {}}, "no comparison"),
        ("topic!=", "empty value"),
        ("topic= ", "empty value"),
        ("topic=sky|", "empty value"),
        ("topic=sky||sea", "empty value"),
        ({"$or": []}, "list of filters"),
        ({"$or": [{"topic": "sky"}, {}]}, "list of filters"),
        ("topic!=sky && year=2020", "several filters in one"),
        ("topic=sky OR sea", "several filters in one"),
        ("topic='sky'", "no quotes"),
    ],
)
def test_an_invalid_filter_is_an_error(notes_index, where, message):
    with pytest.raises(UsageError, match=message):
        notes_index.search("onions", where=where)


def test_long_integers_match_and_compare_exactly(any_index):
    number = 1234567890123456789
    values = {"below": number - 1, "number": number, "text": str(number), "huge": 10**25}
    any_index.add(Document(id, "x", metadata={"n": value}) for id, value in values.items())

    def find_ids(where):
        return sorted(get_ids(any_index.search("x", where=where)))

    assert find_ids(f"n={number}") == find_ids({"n": number}) == ["number", "text"]
    assert find_ids(f"n<{number}") == ["below"]
    assert find_ids(f"n>{number}") == find_ids({"n": 10**25}) == ["huge"]


@pytest.mark.parametrize("stored", ["NFC", "NFD"])
def test_composed_and_decomposed_text_match_each_other(index, stored):
    city, field = normalize(stored, "Málaga"), normalize(stored, "région")
    index.add([Document(city, "x", metadata={field: city}), Document("other", "x")])
    for typed in ("NFC", "NFD"):
        for where in ("région=Málaga", "id=Málaga"):
            assert get_ids(index.search("x", where=normalize(typed, where))) == [city]


def test_a_number_that_is_stored_with_other_zeros_is_quoted(index):
    index.add([Document("a", "x", metadata={"price": "19.50"})])
    for where in ("price=19.5", "price!=19.5", {"price": 19.5}):
        with pytest.raises(UsageError, match=r'"a" has "19\.50"'):
            index.search("x", where=where)


def test_versions_that_differ_by_a_trailing_zero_are_distinct(index):
    index.add(Document(version, "x", metadata={"v": version}) for version in ("1.1", "1.10"))
    assert [get_ids(index.search("x", where=f"v={v}")) for v in ("1.1", "1.10")] == [
        ["1.1"],
        ["1.10"],
    ]


@pytest.mark.parametrize("value", ["1.234,5", "12 kg", "01/02/2024"])
def test_a_value_that_a_comparison_would_silently_miss_is_named(index, value):
    index.add([Document("a", "x", metadata={"n": "5"}), Document("b", "x", metadata={"n": value})])
    with pytest.raises(UsageError, match=f'"b" has n = "{value}"'):
        index.search("x", where="n>1")


def test_delete_takes_a_filter_and_never_an_empty_one(any_index, notes):
    any_index.add(notes)
    for empty_filter in ({}, [], None):
        with pytest.raises(UsageError):
            any_index.delete(where=empty_filter)
    assert any_index.delete([]) == 0
    assert any_index.delete(where="year<2020") == 7
    assert min(document.metadata["year"] for document in any_index.documents()) == 2020


@pytest.mark.parametrize(
    "where",
    [
        "topic=sky OR topic=garden AND year>=2021",
        "topic=sky or topic=garden and year >= 2021",
        {"$or": [{"topic": "sky"}, {"topic": "garden", "year": {">=": 2021}}]},
        {"$or": ["topic=sky", {"$and": ["topic=garden", "year>=2021"]}]},
    ],
)
def test_alternatives_may_span_fields(any_index, notes, where):
    def is_match(topic, year):
        return topic == "sky" or (topic == "garden" and year >= 2021)

    any_index.add(notes)
    expected = {
        note.id for note in notes if is_match(note.metadata["topic"], note.metadata["year"])
    }
    for mode in ("hybrid", "rerank"):
        assert (
            set(get_ids(any_index.search("onions", 50, where=where, mode=mode, depth=2)))
            == expected
        )
