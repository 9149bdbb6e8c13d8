"""Locate or download a BEIR data set, and read and write qrels and TREC runs."""

import csv
import hashlib
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from http.client import HTTPException
from pathlib import Path
from typing import Self
from urllib.error import URLError
from urllib.parse import quote, unquote
from urllib.request import urlopen
from zipfile import BadZipFile

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from qdrant_lir.errors import InputError, get_first_line
from qdrant_lir.filesystem.cache import get_cache_directory
from qdrant_lir.filesystem.decoding import read_text
from qdrant_lir.readers.files import Files
from qdrant_lir.readers.queries import QueryFile, read_queries

BEIR_URL = "https://public.ukp.informatik.tu-darmstadt.de/thakur/BEIR/datasets/{}.zip"
BEIR_NAMES = [
    "arguana",
    "climate-fever",
    "dbpedia-entity",
    "fever",
    "fiqa",
    "hotpotqa",
    "msmarco",
    "nfcorpus",
    "nq",
    "quora",
    "scidocs",
    "scifact",
    "trec-covid",
    "webis-touche2020",
]

DOWNLOAD_TIMEOUT_SECONDS = 30  # for the connection, and for each read

_QRELS_HEADER = [re.compile(role, re.I) for role in ("q|topic", "corpus|doc|p", "score|rel|label")]

Qrels = dict[str, dict[str, int]]  # relevance, by query and document
Run = dict[str, list[str]]  # document ids in rank order, by query
Span = tuple[NonNegativeInt, NonNegativeInt]  # start and end character offsets


@dataclass(frozen=True)
class Dataset:
    corpus: Path
    queries: dict[str, str]  # only those that the split judges
    qrels: Qrels
    spans: dict[str, list[Span]] = field(default_factory=dict)  # evidence, by query

    @classmethod
    def load(cls, name: str | Path, split: str = "test") -> Self:
        directory = _find_directory(str(name))
        if not (file := directory / "qrels" / f"{split}.tsv").is_file():
            splits = ", ".join(sorted(f.stem for f in directory.glob("qrels/*.tsv"))) or "none"
            raise InputError(
                f'{name} has no split "{split}" (splits: {splits}). Name one with --split.'
            )
        qrels, queries = read_qrels(file), read_queries(directory / "queries.jsonl")
        if missing := [id for id in qrels if id not in queries]:
            raise InputError(f'{file} judges the query "{missing[0]}". Add it to queries.jsonl.')
        spans = _read_spans(directory / "queries.jsonl", qrels)
        return cls(directory / "corpus.jsonl", {id: queries[id] for id in qrels}, qrels, spans)

    @property
    def digest(self) -> str:
        return _hash_file(self.corpus)

    @cached_property
    def queries_in_corpus(self) -> frozenset[str]:
        """The ids of the queries that equal a document in id and text, unless it is relevant."""
        return frozenset(
            document.id
            for document in Files(self.corpus).read()
            if document.id in self.queries
            and self.qrels[document.id].get(document.id, 0) <= 0
            and _split_words(self.queries[document.id])
            in (_split_words(document.text), _split_words(f"{document.title} {document.text}"))
        )


def _read_spans(file: Path, qrels: Qrels) -> dict[str, list[Span]]:
    """Return the `spans` field of each judged query that has one."""
    spans, adapter = {}, TypeAdapter(list[Span])
    for query in QueryFile(file):
        if query.id in qrels and (value := query.metadata.get("spans")):
            try:
                spans[query.id] = adapter.validate_python(value)
            except ValidationError:
                raise InputError(
                    f"{query.location}: spans must be a list of [start, end] character offsets."
                ) from None
    return spans


def _split_words(text: str) -> list[str]:
    return unicodedata.normalize("NFC", text).casefold().split()


def read_qrels(file: Path) -> Qrels:
    """Read qrels by the columns that a header names, or else in BEIR's or TREC's layout."""
    rows, columns = list(_read_rows(file)), [0, -2, -1]
    for position, (_, cells) in enumerate(rows[:30]):
        matches = [
            [n for n, cell in enumerate(cells) if role.match(cell)] for role in _QRELS_HEADER
        ]
        if all(matches) and not any(cell.isdigit() for cell in cells):
            rows, columns = rows[position + 1 :], [positions[0] for positions in matches]
            break
    qrels: Qrels = {}
    first_lines: dict[tuple[str, str], int] = {}
    for number, cells in rows:
        query, document, score_text = (cells[n] if len(cells) > max(2, n) else "" for n in columns)
        if not (query and document and (integer := re.fullmatch(r"(-?\d+)([.,]0+)?", score_text))):
            raise InputError(
                f"{file} line {number}: Write a query id, a document id and an integer score."
            )
        first_line, score = first_lines.setdefault((query, document), number), int(integer[1])
        if qrels.setdefault(query, {}).setdefault(document, score) != score:
            raise InputError(
                f"{file} line {number}: Line {first_line} has another score for this pair."
            )
    if not qrels:
        raise InputError(
            f"{file} has no judgements. Each is a query id, a document id and a score."
        )
    return qrels


def read_run(file: Path) -> Run:
    scores_by_query: dict[str, dict[str, float]] = {}
    for number, line in enumerate(read_text(file).splitlines(), 1):
        try:
            if line.strip():
                query, _, document, _, score, _ = line.split()
                scores_by_query.setdefault(unquote(query), {})[unquote(document)] = float(score)
        except ValueError:
            raise InputError(
                f"{file} line {number}: Write it as: query Q0 document rank score name."
            ) from None
    return {
        query: sorted(scores, key=lambda d: -scores[d]) for query, scores in scores_by_query.items()
    }


def write_run(run: Run, file: Path, name: str) -> None:
    """Write a TREC run. Scores are negated ranks, because trec_eval reorders tied scores."""
    with file.open("w", encoding="utf-8") as stream:
        for query, documents in run.items():
            for rank, document in enumerate(documents, 1):
                print(_quote_id(query), "Q0", _quote_id(document), rank, -rank, name, file=stream)


def _quote_id(id: str) -> str:
    return re.sub(r"[\s%]", lambda match: quote(match[0]), id)


def _read_rows(file: Path) -> Iterator[tuple[int, list[str]]]:
    text = read_text(file)
    delimiter = next((candidate for candidate in "\t;," if candidate in text), " ")
    for number, cells in enumerate(csv.reader(text.splitlines(), delimiter=delimiter), 1):
        if any(stripped := [cell.strip() for cell in cells if cell or delimiter != " "]):
            yield number, stripped


def _find_directory(name: str) -> Path:
    path = Path(name)
    if path.is_file():
        path = _unpack_archive(_hash_file(path), name, lambda _: Path(name))
    elif not path.is_dir() and name in BEIR_NAMES:
        path = _unpack_archive(
            name, name, lambda temporary_directory: _download_archive(name, temporary_directory)
        )
    elif not path.is_dir():
        raise InputError(
            f"There is no {name}. Give a BEIR directory, its zip, or one of: "
            f"{', '.join(BEIR_NAMES)}."
        )
    if (
        not (corpora := [*path.glob("corpus.jsonl")] or [*path.glob("*/corpus.jsonl")])
        or corpora[1:]
    ):
        raise InputError(
            f"{name} is not one BEIR data set. It needs corpus.jsonl, queries.jsonl and qrels/."
        )
    return corpora[0].parent


def _unpack_archive(key: str, name: str, fetch: Callable[[Path], Path]) -> Path:
    if not (directory := get_cache_directory("datasets", key)).exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
            try:
                shutil.unpack_archive(
                    fetch(Path(temporary_directory)), Path(temporary_directory, "unpacked"), "zip"
                )
            except (OSError, BadZipFile) as error:
                raise InputError(
                    f"Cannot unpack the data set {name} ({get_first_line(error)[:160]}). "
                    "Give its directory instead."
                ) from error
            Path(temporary_directory, "unpacked").rename(directory)
    return directory


def _download_archive(name: str, temporary_directory: Path) -> Path:
    from tqdm import tqdm

    url, archive = BEIR_URL.format(name), temporary_directory / f"{name}.zip"
    with archive.open("wb") as output:
        try:
            with (
                urlopen(url, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response,
                tqdm.wrapattr(response, "read", response.length, desc=name, disable=None) as stream,
            ):
                shutil.copyfileobj(stream, output)
        except (URLError, HTTPException, ConnectionError, TimeoutError) as error:
            raise InputError(
                f"Network error: cannot download {url} ({get_first_line(error)[:160]}). "
                "Check the connection, or give the BEIR data set's directory or zip."
            ) from error
    return archive


def _hash_file(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
