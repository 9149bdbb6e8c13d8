"""Print hits for a person to read."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from rich.text import Text

from qdrant_lir.cli.terminal import create_console, sanitize_text
from qdrant_lir.readers.prose import READERS
from qdrant_lir.records import Hit, Match, make_relative_to_cwd

SNIPPET_LENGTH, SNIPPET_LINES = 240, 8
INDENT = Text("    ")
# A code fence, a table row, or two indented lines in a row.
_PREFORMATTED = re.compile(r"^\s*(```|~~~|\|.*\|)|^( {4}|\t)\S.*\n( {4}|\t)", re.MULTILINE)


def print_hits(hits: Sequence[Hit], heading: str | None, *, whole: bool) -> None:
    """Print `hits` as snippets, or with `whole` as their full text."""
    screen = create_console()
    if heading:
        screen.print(Text(sanitize_text(heading), "bold underline"))
    for hit in hits:
        title = Text(sanitize_text(hit.title or hit.id)[:SNIPPET_LENGTH], "bold")
        scores = Text(f"  {hit.score:.2f} · relevance {hit.relevance:.2f}", "cyan")
        screen.print(Text.assemble(f"{hit.rank:>2}. ", title, scores))
        # A path stays on one line, so that a terminal or an editor can open it.
        if attributes := sanitize_text(" · ".join(_list_attributes(hit))):
            screen.print(Text(f"    {attributes}", "dim"), soft_wrap=True)
        for block, is_preformatted in _iter_blocks(hit, whole):
            for line in (
                [block] if is_preformatted else block.wrap(screen, max(20, screen.width - 4))
            ):
                line.rstrip()
                screen.print(INDENT + line, soft_wrap=is_preformatted)
        screen.print()


def build_snippet(text: str, matches: Sequence[Match]) -> Text:
    """Return the span of whole words that has the best matches, with those highlighted."""
    text, anchor = sanitize_text(text).rstrip(), _find_anchor(matches)
    start = max(0, min(anchor - 30, len(text) - SNIPPET_LENGTH))
    start = max(start, text.find(" ", start, anchor) + 1) if start else 0
    end = start + SNIPPET_LENGTH
    if end < len(text) and (space := text.rfind(" ", end - 30, end)) > 0:
        end = space
    excerpt = _highlight_matches(text, matches)[start:end]
    return Text.assemble("… " if start else "", excerpt, " …" if end < len(text) else "")


def _list_attributes(hit: Hit) -> list[str]:
    location = make_relative_to_cwd(hit.id) + (f":{hit.line}" if hit.line else "")
    attributes = [location] if hit.title or hit.line else []
    attributes += [f"page {hit.page}"] if hit.page else []
    attributes += [" > ".join(heading[:80] for heading in hit.section)] if hit.section else []
    fields = [(n, v) for n, v in hit.metadata.items() if n != "file" or not isinstance(v, dict)]
    return attributes + [f"{name}: {str(value)[:40]}" for name, value in fields[:5]]


def _iter_blocks(hit: Hit, whole: bool) -> Iterator[tuple[Text, bool]]:
    """Yield each block of a hit's body, and whether it is a line that must not be wrapped."""
    is_source_code = READERS.get(PurePath(hit.source).suffix[1:].lower()) == "code"
    is_snippet = not (whole or hit.passages)
    matches = (hit.matches or ()) if is_snippet else ()
    for text in [p.text for p in hit.passages] if hit.passages and not whole else [hit.text]:
        is_preformatted = is_source_code or bool(_PREFORMATTED.search(text))
        if is_snippet and not is_preformatted:
            yield build_snippet(text, matches), False
        else:
            yield from ((line, is_preformatted) for line in _split_lines(text, matches, is_snippet))
    pairs = [
        f"{m.query_term} → {hit.text[m.start : m.end]} {m.score:.2f}" for m in hit.matches or ()
    ]
    terms = [f"{term} {weight:.2f}" for term, weight in (hit.terms or {}).items()]
    for label, items in (("", pairs), ("terms: ", terms)):
        if items:
            yield Text(sanitize_text(label + " · ".join(items)), "dim"), False


def _split_lines(text: str, matches: Sequence[Match], is_snippet: bool) -> list[Text]:
    """Return the highlighted lines of `text`, or for a snippet those around the best match."""
    safe_text = "".join(p if p in "\n\t" else sanitize_text(p) for p in re.split("([\n\t])", text))
    lines = list(_highlight_matches(safe_text.rstrip(), matches).split("\n"))
    for line in lines:
        line.expand_tabs(4)
    if not is_snippet:
        return lines
    start = max(0, min(text.count("\n", 0, _find_anchor(matches)) - 2, len(lines) - SNIPPET_LINES))
    end = start + SNIPPET_LINES
    for line in lines[start:end]:
        line.truncate(SNIPPET_LENGTH, overflow="ellipsis")
    return [Text("…")] * bool(start) + lines[start:end] + [Text("…")] * (end < len(lines))


def _find_anchor(matches: Sequence[Match]) -> int:
    """Return the start of the match that has the most evidence within one snippet after it."""

    def sum_evidence(first: Match) -> float:
        end = first.start + SNIPPET_LENGTH - 40
        return sum(m.score**2 for m in matches if first.start <= m.start and m.end <= end)

    return max(matches, key=sum_evidence).start if matches else 0


def _highlight_matches(text: str, matches: Sequence[Match]) -> Text:
    highlighted = Text(text)
    for match in matches:
        highlighted.stylize("bold yellow", match.start, match.end)
    return highlighted
