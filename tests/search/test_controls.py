"""Phrases, paths, boosts, recency, diversity and relevance, on every store."""

import random
import re
from datetime import date, timedelta
from pathlib import Path

import pytest

from qdrant_lir import Document, Files
from qdrant_lir.collection.features import list_features, list_name_features
from qdrant_lir.collection.ids import compute_document_key
from qdrant_lir.collection.payload import PATHS, match_keys
from qdrant_lir.errors import UsageError
from qdrant_lir.search.relevance import FITTED_CALIBRATIONS, estimate_calibration
from tests.conftest import MINILM, get_ids

POLICY = "Employees get twenty days of paid annual leave."
QUESTION = "how many days of leave do I get"
TEXTS = [
    "Rinse the rice, then boil it. The rice is done in ten minutes.",
    "Boil the Rice-cake; it is (not) done.",
    "Un café à Zürich, s'il vous plaît. CAFÉ NOIR!",
    "The cafe in Zurich sells ice.",
    "Use C++ or C#, with --force and os.path.join().",
    "Use C, or else force the os path.",
    "两家公司昨天签订了合同，使用Qdrant搜索。",  # noqa: RUF001
    "昨日チーズケーキを食べた。公司",
    "두 회사는 2020년에 계약을 맺었다.",
    "Привет, МИР. İstanbul için.",
]


def scan_texts(phrase):
    """Return the expected ids by a linear scan that respects word boundaries."""

    def is_word_character(text):
        return bool(text) and text.isalnum() and text < "\u0e00"

    phrase = phrase.lower()
    return {
        str(number)
        for number, text in enumerate(text.lower() for text in TEXTS)
        for start in range(len(text))
        if text.startswith(phrase, start)
        and not (is_word_character(phrase[0]) and is_word_character(text[start - 1 : start]))
        and not (
            is_word_character(phrase[-1]) and is_word_character(text[start + len(phrase) :][:1])
        )
    }


def test_contains_agrees_with_a_scan_of_the_text(any_index):
    any_index.add(Document(str(number), text) for number, text in enumerate(TEXTS))
    rng, everything = random.Random(0), set(map(str, range(len(TEXTS))))
    for count in range(200 if any_index.store.directory else 25):
        text = rng.choice(TEXTS)
        edges = [m.start() for m in re.finditer(r"[^\W\u0e00-\uffff]+|\S", text)] + [len(text)]
        first = rng.randrange(len(edges) - 1)
        phrase = text[edges[first] : edges[min(first + rng.randint(1, 4), len(edges) - 1)]].strip()
        phrase = phrase.upper() if count % 2 and phrase.isascii() else phrase
        expected = scan_texts(phrase)
        assert expected
        assert set(get_ids(any_index.search("text", 20, mode="dense", contains=phrase))) == expected
        if count % 5 == 0:
            hits = any_index.search("text", 20, mode="dense", not_contains=phrase)
            assert set(get_ids(hits)) == everything - expected


@pytest.mark.parametrize("false_match_count", [3, 40])
def test_contains_skips_passages_with_punctuation_inside_the_phrase(any_index, false_match_count):
    any_index.add(
        Document(str(n), f"The tool is sharp, knife {n}.") for n in range(false_match_count)
    )
    any_index.add([Document("true", "Bees dance beside a sharp knife.")])
    assert get_ids(any_index.search("tool", depth=2, contains="sharp knife")) == ["true"]


def test_phrases_repeat_and_apply_before_candidates_are_chosen(any_index, notes):
    any_index.add([*notes, Document("wrapped", "A sharp\nknife, and a dull one.")])
    assert set(get_ids(any_index.search("the moon", depth=1, contains="SHARP KNIFE"))) == {
        "onions",
        "wrapped",
    }
    assert get_ids(any_index.search("x", contains=["sharp knife", "enzyme"])) == ["onions"]
    assert get_ids(any_index.search("x", contains="sharp knife", not_contains="enzyme")) == [
        "wrapped"
    ]


def test_a_quoted_phrase_ranks_its_passages_first_and_drops_nothing(any_index, notes):
    any_index.add(notes)
    for mode in ("hybrid", "dense"):
        hits = any_index.search(
            'why does the sea rise and fall "sharp knife"', 30, mode=mode, depth=5
        )
        assert hits[0].id == "onions"
        assert len(hits) == len(notes)
    assert any_index.search("-onions")[0].id.endswith("onions")


@pytest.mark.parametrize("newer", ["a", "b"])
def test_boost_and_recency_break_ties_without_promoting_irrelevant_hits(any_index, notes, newer):
    today = date.today()

    def build_metadata(is_new):
        day = today - timedelta(days=0 if is_new else 2500)
        return {"day": day, "published": day.year, "status": "current" if is_new else "old"}

    any_index.add(
        [
            Document("a", POLICY, "", build_metadata(newer == "a")),
            Document("b", POLICY.replace("twenty", "thirty"), "", build_metadata(newer == "b")),
            Document("undated", "Parking permits cost ten pounds."),
            *(Document(n.id, n.text, n.title, build_metadata(True)) for n in notes[:8]),
        ]
    )
    for options in (
        {"recency": "day"},
        {"recency": "published", "half_life": 365},
        {"boost": "status=current"},
        {"boost": ["status=current"], "recency": "day"},
        {"boost": {"status": "current"}, "mode": "rerank"},
    ):
        hits = any_index.search(QUESTION, **options)
        assert hits[0].id == newer
        assert hits[1].id in ("a", "b")


def test_diversity_keeps_duplicates_from_filling_a_page(any_index, notes):
    copies = [Document(f"copy{n}", POLICY + " " * n) for n in range(3)]
    any_index.add([*copies, Document("sick", "Sick leave needs a doctor's note."), *notes[:6]])
    assert get_ids(any_index.search(QUESTION, 3)).count("sick") == 0
    hits = any_index.search(QUESTION, 3, diversity=0.5)
    assert hits[0].id.startswith("copy")
    assert sum(hit.id.startswith("copy") for hit in hits) == 1


def test_path_accepts_globs_and_suggests_similar_paths(any_index):
    names = ["src/app.py", "src/deep/db.py", "src/notes.md", "app/[id]/page.py", "top.py"]
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"print('{name}')\n")
    any_index.add(Files("src", "app", "top.py"))

    def find_sources(path):
        return sorted(
            str(Path(h.id).relative_to(Path.cwd())) for h in any_index.search("print", path=path)
        )

    assert find_sources("**/*.py") == find_sources("*.py") == sorted(set(names) - {"src/notes.md"})
    assert find_sources("src/**/*.py") == ["src/app.py", "src/deep/db.py"]
    assert find_sources("src/*.py") == ["src/app.py"]
    assert find_sources(["**/de?p", "top.py"]) == ["src/deep/db.py", "top.py"]
    assert find_sources("app/[id]") == ["app/[id]/page.py"]
    for path, message in [
        ("src/ap.py", "src/app.py"),
        ("lib/db.py", "src/deep/db.py"),
        ("**/*.go", "go"),
    ]:
        with pytest.raises(UsageError, match=f"(?s)(?=.*matches no stored source).*{message}"):
            any_index.search("print", path=["src", path])
    assert any_index.delete(path="**/*.md") == 1
    with pytest.raises(UsageError, match="matches no stored source"):
        any_index.search("print", path="**/*.md")


def test_a_glob_matches_documents_that_an_earlier_release_stored(any_index):
    any_index.add(Document(name, "Bees.", source=f"notes/{name}.md") for name in ("a1", "a2", "b"))
    any_index.store.set_payload(match_keys([compute_document_key("a2", None)]), {PATHS: []})
    assert sorted(get_ids(any_index.search("bees", path="**/a[12]*"))) == ["a1", "a2"]


def test_a_definition_precedes_its_uses_and_its_tests(any_index):
    sources = {
        "lib/models.py": "class Cookies:\n    '''A mutable mapping of what a server has set.'''\n",
        "lib/client.py": "def merge(cookies: Cookies) -> Cookies:\n    return Cookies(cookies)\n",
        "lib/retry.py": "def back_off(n):\n    '''Wait longer after each failed attempt.'''\n",
        "tests/test_retry.py": "def test_wait():\n    '''Wait longer after a failed attempt.'''\n",
        **{f"lib/other{n}.py": f"def add{n}(a):\n    return a + {n}\n" for n in range(4)},
    }
    for name, text in sources.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    any_index.add(Files(".", root="."))
    assert any_index.search("Cookies")[0].id == "lib/models.py"
    assert any_index.search("wait longer after a failed attempt")[0].id == "lib/retry.py"
    assert any_index.search("test of waiting after a failed attempt")[0].id == "tests/test_retry.py"


@pytest.mark.parametrize(
    ("source", "query", "is_named"),
    [
        ("src/sessions.py", "session management", True),
        ("src/routing/mod.rs", "how are routes merged", True),
        ("JsonReader.java", "reading with a json_reader", True),
        ("JsonReader.java", "JSON arrays", False),
        ("src/HTTPClient.ts", "the client for HTTP", True),
    ],
)
def test_a_query_names_a_file_by_the_stems_of_all_its_words(source, query, is_named):
    stored = list_features(Document("id", "x", source=source, syntax="code"), "x", [])
    assert bool(set(stored) & set(list_name_features(query))) is is_named


@pytest.mark.parametrize("mode", ["hybrid", "rerank", "dense", "bm25"])
def test_relevance_separates_answerable_questions(notes_index, mode):
    hits = notes_index.search("why does cutting onions make my eyes water", mode=mode)
    assert 1 >= hits[0].relevance > 0.5 > hits[-1].relevance >= 0
    assert (
        notes_index.search("how is a capital gain taxed in Ohio", mode=mode, min_relevance=0.5)
        == []
    )


def test_title_can_be_filtered(any_index, notes):
    any_index.add(notes[:3])
    assert get_ids(any_index.search("x", where={"title": notes[0].title})) == [notes[0].id]


@pytest.mark.parametrize(
    "option",
    [
        {"contains": " "},
        {"not_contains": [""]},
        {"diversity": 1.5},
        {"min_relevance": -1},
        {"half_life": 0},
        {"half_life": 30},
        {"recency": "topic"},
        {"recency": "missing"},
        {"boost": "no filter"},
        {"boost": [{}]},
    ],
)
def test_a_bad_value_names_its_option(notes_index, option):
    with pytest.raises(UsageError, match=next(iter(option))):
        notes_index.search("onions", **option)


def test_the_estimate_for_another_model_is_near_the_fitted_calibration(notes_index):
    estimate = estimate_calibration(notes_index._session.vectorizer)
    assert estimate.threshold == pytest.approx(FITTED_CALIBRATIONS[MINILM].threshold, abs=0.05)
