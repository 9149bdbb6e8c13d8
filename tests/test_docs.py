"""Every shell and Python block of the README and the docs runs, a page at a time."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from qdrant_client.models import QueryRequest

from tests.conftest import ROOT, SERVER, STORES, get_ids

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def read_blocks(page, language):
    return find_blocks(page.read_text(), language)


def find_pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if read_blocks(page, language)]


@pytest.fixture(autouse=True)
def _checkout(no_preset):
    for name in ("examples", "configs"):
        Path(name).symlink_to(ROOT / name)


def run_shell(script):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "COLUMNS": "100",
    }
    done = subprocess.run(
        ["bash", "-ec", script], capture_output=True, text=True, env=environment, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in find_pages_with("sh") if page.id != "server.md"])
def test_shell_blocks_run(page):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for block in read_blocks(page, "sh"):
        if block.startswith("make "):  # CI runs these for real, and one of them runs this test.
            assert "qdrant-lir search" in run_shell(
                f"cd {ROOT}\n" + block.replace("make ", "make -n ")
            )
        else:
            run_shell(block.replace("8000", str(port)))


@pytest.mark.parametrize("location", STORES[2:3], indirect=True)
def test_the_server_page_runs(location):
    for block in read_blocks(ROOT / "docs" / "server.md", "sh"):
        run_shell(
            block.replace("http://localhost:6333", SERVER).replace(
                " notes", f" {location.prefix}notes"
            )
        )


def test_the_readmes_session_prints_what_it_shows():
    (session,) = read_blocks(ROOT / "README.md", "console")
    typed = [line[2:] for line in session.splitlines() if line.startswith("$ ")]
    shown = session.split(typed[-1])[1]

    def split_words(text):
        return re.sub(r"-?\d+\.\d+", "", text).split()

    assert split_words(run_shell("\n".join(typed))) == split_words(shown)


@pytest.mark.parametrize("page", find_pages_with("python"))
def test_python_blocks_run(page):
    exec("\n".join(read_blocks(page, "python")), {})


@pytest.mark.parametrize("location", STORES[1:], indirect=True)
@pytest.mark.parametrize("preset", ["default", "article"])
def test_the_recipe_needs_no_part_of_the_product_and_ranks_as_it_does(location, notes, preset):
    index = location.open(preset=preset, precision="float32", query_prompt="find: ")
    index.add(notes)
    assert_ranks_alike(read_blocks(ROOT / "docs" / "collection.md", "python")[-1], location, index)


@pytest.mark.parametrize("location", STORES[1:3], indirect=True)
@pytest.mark.parametrize("layer", [None, 6])
@pytest.mark.parametrize("commit", ["73984ec", "9f6ce72"])
def test_a_released_recipe_works_on_the_last_layer_and_raises_on_several(
    location, notes, commit, layer
):
    recipe = find_blocks(read_released_page(commit, "docs/collection.md"), "python")[-1]
    index = location.open(preset="fast", precision="float32", token_layer=layer)
    index.add(notes)
    with nullcontext() if layer else pytest.raises((KeyError, ValueError)):
        assert_ranks_alike(recipe, location, index)


@pytest.mark.parametrize("location", STORES[1:3], indirect=True)
def test_the_json_request_ranks_as_query_request_does(location, notes):
    index = location.open(preset="fast")
    index.add(notes)
    request = index.query_request("why does cutting onions make my eyes water")
    dense, bm25, maxsim, _ids = request["prefetch"]
    (body,) = read_blocks(ROOT / "docs" / "collection.md", "json")
    vectors = {
        "DENSE": dense.query,
        "BM25": bm25.prefetch[0].query.model_dump(),
        "TOKENS": maxsim.prefetch[0].query,
    }
    for name, vector in vectors.items():
        body = body.replace(f'"{name}"', json.dumps(vector))
    name = location.prefix + "index"
    (response,) = location.client.query_batch_points(name, [QueryRequest.model_validate_json(body)])
    assert get_ids(response.points) == get_ids(location.client.query_points(name, **request).points)


def read_released_page(commit, path):
    command = ["git", "-C", ROOT, "show", f"{commit}:{path}"]
    if (process := subprocess.run(command, capture_output=True, text=True)).returncode:
        pytest.skip(f"this checkout's history lacks {commit}")
    return process.stdout


def assert_ranks_alike(recipe, location, index):
    assert "qdrant_lir" not in recipe
    exec(
        recipe.replace('"notes"', repr(location.prefix + "index")),
        scope := {"client": location.client},
    )
    hits = index.search("flat bike tire", mode="rerank")
    assert [point.payload["id"] for point in scope["points"][:3]] == get_ids(hits[:3])
    assert scope["maxsim"] == pytest.approx(hits[0].score, abs=2e-3)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
