"""Hit locations, search by passage, and context."""

from pathlib import Path

import pytest

from qdrant_lir import Document, Files, Section
from qdrant_lir.errors import UsageError
from tests.conftest import get_ids, make_filler, parse_json_lines, run_cli
from tests.readers.test_pdf import make_lines, make_pdf

TOPICS = ["Oiling", "Sharpening", "Storing", "Lending", "Mending", "Selling"]
GUIDE = "# Scythe\n\n" + "".join(
    f"## {topic}\n\nAll about {topic.lower()}. {make_filler(n, 2)}\n\n"
    for n, topic in enumerate(TOPICS)
)


@pytest.fixture
def guide(any_index):
    Path("docs").mkdir()
    Path("docs/the guide.md").write_text(GUIDE)
    any_index.add([*Files("docs"), Document("other", "Sharpening a pencil.")])
    return any_index


def test_a_hit_has_its_section_line_and_url(guide):
    hit = guide.search("storing", mode="bm25")[0]
    assert hit.section == ["Scythe", "Storing"]
    assert GUIDE.splitlines()[hit.line - 1] == "## Storing"
    assert hit.url == Path("docs/the guide.md").resolve().as_uri() + "#storing"
    assert GUIDE[hit.start : hit.end] == hit.text
    plain = guide.search("pencil", mode="bm25")[0]
    assert (plain.section, plain.line, plain.url) == ([], None, "")


def test_a_stored_document_keeps_its_structure(guide):
    assert list(guide.documents("docs/the guide.md")) == list(Files("docs"))
    assert guide.check().is_sound


def test_a_search_by_passage_pages_through_every_passage_once(guide):
    options = {"by": "passage", "depth": 2}
    pages = [guide.search("sharpening", 2, offset=n, **options) for n in range(0, 8, 2)]
    hits = [hit for page in pages for hit in page]
    assert len({(hit.id, hit.start) for hit in hits}) == len(hits) == len(TOPICS) + 1
    assert hits == guide.search("sharpening", 20, **options)


def test_context_adds_neighbours_and_merges_what_overlaps(guide):
    def search_topics(query):
        hits = guide.search(query, mode="bm25", by="passage", context=1, explain=True)
        for rank, hit in enumerate(hits, 1):
            assert (hit.rank, hit.text) == (rank, GUIDE[hit.start : hit.end])
            assert hit.line == GUIDE.count("\n", 0, hit.start) + 1
            assert any(hit.text[m.start : m.end].lower() == m.query_term for m in hit.matches)
        return sorted([t for t in TOPICS if f"## {t}" in hit.text] for hit in hits)

    assert search_topics("storing") == [TOPICS[1:4]]
    assert search_topics("storing mending") == [TOPICS[1:]]
    assert search_topics("oiling selling") == [TOPICS[4:], TOPICS[:2]]


def test_a_path_narrows_a_search(guide):
    assert len(guide.search("sharpening")) == 2
    assert len(guide.search("sharpening", path="docs")) == 1
    assert len(guide.search("sharpening", path=["docs/the guide.md", "docs"])) == 1
    with pytest.raises(UsageError, match='"doc" matches no stored source'):
        guide.search("sharpening", path="doc")


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("https://example.org/a?b=c", "https://example.org/a?b=c"),
        ("javascript:alert(1)", ""),
        (" JavaScript://example.org/%0aalert(1)", ""),
        ("data:text/html,<script>", ""),
        (7, ""),
    ],
)
def test_a_documents_url_is_never_a_script_link(index, given, url):
    index.add(
        [Document("a", "Text.", metadata={"url": given}), Document("b", "Text.", url=str(given))]
    )
    assert [hit.url for hit in index.search("text")] == [url, url]


def test_an_unsplit_pdf_passes_the_check(tmp_path):
    make_pdf(make_lines(["One page."]), make_lines(["Another page."])).output("a.pdf")
    run_cli("ingest", "a.pdf", "--preset", "article")
    assert "sound" in run_cli("check").stdout


def test_the_search_command_shows_the_location_and_url():
    Path("docs/more").mkdir(parents=True)
    Path("docs/more/a guide.md").write_text(GUIDE)
    make_pdf(make_lines(["Rakes."]), make_lines(["Pitchforks."])).output("docs/b.pdf")
    run_cli("ingest", "docs", "--root", "docs", "--base-url", "https://example.org/v2")
    assert "more/a guide.md:11 · Scythe > Storing" in run_cli("search", "storing").stdout
    hits = parse_json_lines(run_cli("search", "storing pitchforks", "--mode", "bm25", "--json"))
    assert {(hit["id"], hit["line"], hit["url"]) for hit in hits} == {
        ("b.pdf", None, "https://example.org/v2/b.pdf#page=2"),
        ("more/a guide.md", 11, "https://example.org/v2/more/a%20guide.md#storing"),
    }


@pytest.mark.parametrize("options", [{"by": "page"}, {"context": -1}, {"path": ""}])
def test_wrong_usage_is_refused(notes_index, options):
    assert get_ids(notes_index.search("onions", 1)) == ["onions"]
    with pytest.raises(UsageError):
        notes_index.search("onions", **options)


def test_a_malformed_url_does_not_break_a_search(index):
    url = "https://[your-domain]/#/setup"
    sections = [Section(0, 1, "Setup", "setup")]
    index.add([Document("a", "Setup\n\nRun it.", "", {"url": url}, sections=sections)])
    assert index.search("setup")[0].url == "https://[your-domain]/#setup"
