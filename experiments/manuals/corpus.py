"""Selected parts of some manuals and libraries, fetched from Debian into the cache."""

import gzip
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from qdrant_lir.filesystem.cache import get_cache_directory


@dataclass(frozen=True)
class Manual:
    package: str
    kind: str
    pattern: str  # a file's path in the package, with {} for its name
    names: str
    pages: range | None = None  # the part of a PDF to keep, counted from 0


MANUALS = {
    "git": Manual(
        "git-doc",
        "HTML",
        "usr/share/doc/git-doc/git{}.html",
        """-bisect -branch -cherry-pick -clean -clone -commit -fetch -merge -push -rebase -reset
        -stash -tag -worktree ignore""",
    ),
    "sqlite": Manual(
        "sqlite3-doc",
        "HTML",
        "usr/share/doc/sqlite3/{}.html",
        """autoinc datatype3 faq foreignkeys lang_altertable lang_corefunc lang_createtable
        lang_datefunc lang_transaction lang_upsert lang_vacuum limits wal""",
    ),
    "django": Manual(
        "python-django-doc",
        "HTML",
        "usr/share/doc/python-django-doc/html/topics/{}.html",
        """cache db/aggregation db/transactions email http/file-uploads http/middleware
        http/sessions logging migrations pagination security signals signing""",
    ),
    "node": Manual(
        "nodejs-doc",
        "Markdown",
        "usr/share/doc/nodejs/api/{}.md.gz",
        """child_process cluster console dns events os path process readline timers url
        worker_threads zlib""",
    ),
    "debian": Manual(
        "developers-reference",
        "PDF",
        "usr/share/developers-reference/{}.pdf",
        "developers-reference",
    ),
    "octave": Manual("octave-doc", "PDF", "usr/share/doc/octave/{}.pdf", "octave", range(86, 254)),
    "requests": Manual(
        "python3-requests",
        "Code",
        "usr/lib/python3/dist-packages/requests/{}.py",
        "adapters api auth cookies exceptions models sessions structures utils",
    ),
    "express": Manual(
        "node-express",
        "Code",
        "usr/share/nodejs/express/lib/{}.js",
        "application request response router/index router/layer router/route utils view",
    ),
    "mux": Manual(
        "golang-github-gorilla-mux-dev",
        "Code",
        "usr/share/gocode/src/github.com/gorilla/mux/{}.go",
        "doc middleware mux regexp route",
    ),
}


def fetch_corpus() -> Path:
    """Return a directory that has one subdirectory for each manual."""
    corpus = get_cache_directory("manuals", "corpus")
    corpus.mkdir(parents=True, exist_ok=True)
    for name, manual in MANUALS.items():
        if not (corpus / name).exists():
            with tempfile.TemporaryDirectory(dir=corpus.parent) as work_directory:
                _unpack_manual(manual, Path(work_directory)).rename(corpus / name)
    return corpus


def _unpack_manual(manual: Manual, work_directory: Path) -> Path:
    subprocess.run(["apt-get", "download", "-qq", manual.package], cwd=work_directory, check=True)
    subprocess.run(
        ["dpkg-deb", "-x", *work_directory.glob("*.deb"), work_directory / "package"], check=True
    )
    (output_directory := work_directory / "output").mkdir()
    for name in manual.names.split():
        file = work_directory / "package" / manual.pattern.format(name)
        content, copy = file.read_bytes(), output_directory / file.name.removesuffix(".gz")
        copy.write_bytes(gzip.decompress(content) if file.suffix == ".gz" else content)
        if manual.pages:
            _copy_pages(file, manual.pages, copy)
    return output_directory


def _copy_pages(file: Path, pages: range, copy: Path) -> None:
    """The copy has no bookmarks, so it represents the PDFs that have none."""
    from pypdfium2 import PdfDocument

    with PdfDocument(file) as source, PdfDocument.new() as part:
        part.import_pages(source, list(pages))
        part.save(copy)
