import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import NOTES, build_command, run_cli, write_jsonl

MARKUP = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script>'


@pytest.fixture
def address():
    hostile = {"id": MARKUP, "title": MARKUP, "text": f"😀😀 {MARKUP} zeppelin", MARKUP: MARKUP}
    run_cli("ingest", NOTES, write_jsonl("hostile.jsonl", [hostile]))
    with subprocess.Popen(
        build_command("serve", "hostile.jsonl", "--port", 0), stderr=subprocess.PIPE, text=True
    ) as server:
        yield server.stderr.readline().split()[-1]
        server.terminate()


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def test_a_command_works_while_the_service_runs(address):
    assert "Why onions sting" in run_cli("search", "onions").stdout


def test_search_page_filter_compare_and_heat_map(address, page):
    requests, errors, blocked_routes = [], [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.route("**/explain", lambda route: blocked_routes.append(route))
    page.goto(address)
    expect(page.locator("#about")).to_contain_text("25 documents")
    page.keyboard.type("flat bike tire\n")
    hits = page.get_by_role("listitem")
    expect(hits).to_have_count(10)
    expect(page.locator("mark")).to_have_count(0)  # The hits came before their explanations.
    page.unroute("**/explain")
    expect(hits.first.locator("mark").first).to_have_text("bicycle")

    hits.first.get_by_role("button", name="Heat map").press("Enter")
    expect(page.locator("thead th")).to_have_text(["", "flat", "bike", "tire"])
    expect(page.get_by_role("row", name="bicycle").locator("td").nth(1)).to_have_class("best")
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Next").click()
    expect(hits.first.locator("h3 span")).to_have_text("11")
    page.get_by_label("Filter").fill("yaer>1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text('Did you mean "year"')
    page.get_by_label("Filter").fill("topic=sky; year>=2022")
    page.get_by_label("Compare with").select_option("dense")
    expect(hits).to_have_count(4)
    page.goto(page.url)
    expect(page.get_by_role("region", name="dense").get_by_role("listitem")).to_have_count(2)

    page.goto(f"{address}/?q=onions")
    page.get_by_text("More options").click()
    page.get_by_label("Contains", exact=True).fill("sharp knife")
    page.get_by_label("Diversity").fill("0.5")
    page.keyboard.press("Enter")
    expect(hits).to_have_count(1)
    expect(hits.first).to_contain_text("relevance")

    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{address}/?q=zeppelin")
    expect(hits.first.locator("mark")).to_have_text("zeppelin")
    expect(hits.first.locator("h3")).to_contain_text(MARKUP)
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert errors == []
    assert all(url.startswith(address) for url in requests)
