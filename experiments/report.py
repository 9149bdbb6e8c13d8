"""Publish each experiment's results as a table in the docs."""

import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from qdrant_lir.settings import Settings

DOCS = Path(__file__).parents[1] / "docs"


def publish_table(
    page: str, name: str, header: Sequence[str], rows: Iterable[Sequence[object]], note: str = ""
) -> None:
    """Print a table, and put it between the page's two `<!-- name -->` marks."""
    lines = [
        "| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows)
    ]
    table = "\n".join(lines) + (f"\n\n{note}" if note else "")
    print(table, end="\n\n", flush=True)
    file, mark = DOCS / f"{page}.md", f"<!-- {name} -->"
    before, _, after = file.read_text(encoding="utf-8").split(mark)
    file.write_text(f"{before}{mark}\n{table}\n{mark}{after}", encoding="utf-8")


def format_figure(value: float, digits: int = 3) -> str:
    return f"{value:.{digits}f}".replace("0.", ".", 1)


def describe_machine() -> str:
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = re.search(r"model name\s*: (.*)", info)
    vnni = " with AVX-512 VNNI" if "avx512_vnni" in info else ""
    processor = name[1] if name else platform.processor()
    return f"Measured on {Settings().workers} cores of {processor}{vnni}."
