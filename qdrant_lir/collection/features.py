"""Keywords that describe a passage and its file, for filters and ranking signals."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePath

from qdrant_edge import Bm25, Bm25Config

from qdrant_lir.records import DEFINITION, Document, Section
from qdrant_lir.stores.types import AnyOf, Filter, IsEmpty

FIELD = "features"
CODE, UNSPACED_SCRIPT = "code", "script:unspaced"
TEST, EXAMPLE = "role:test", "role:example"
WITHOUT_FEATURES: Filter = (IsEmpty(FIELD),)  # passages that an earlier release stored
# Thai and Lao, kana, Chinese characters and Hangul: a word is not delimited by spaces.
UNSPACED_RUN = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")

MAX_NAME_WORDS = 4  # of a file name that a query can match

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W_][^\W_A-Z]*")  # HTTP|Client, json|reader
_PACKAGE_FILES = ("__init__", "index", "mod")  # The directory names such a file.
_STEMMER = Bm25(Bm25Config(language="english"))
_PROSE_SYNTAXES = ("", "text", "markdown")
_ROLE_PATTERNS = {
    TEST: re.compile(
        r"(^|/)(tests?|specs?|__tests__|testdata|fixtures)/"
        r"|(^|/)(test_[^/]*|conftest|tests?|[^/]*([._-](test|spec)|[a-z\d]Tests?))\.\w+$"
    ),
    EXAMPLE: re.compile(r"(^|/)(_?examples?|samples?|demos?|benchmarks?|benches|docs_src)/"),
}


def list_features(document: Document, text: str, sections: Sequence[Section]) -> list[str]:
    """Return the features of a passage of `document`, given its text and the sections it opens."""
    source = PurePath(document.source)
    features = [format_extension(source.suffix)]
    if not text.isascii() and UNSPACED_RUN.search(text):
        features.append(UNSPACED_SCRIPT)
    if document.syntax not in _PROSE_SYNTAXES:
        roles = (r for r, pattern in _ROLE_PATTERNS.items() if pattern.search(source.as_posix()))
        names = {s.heading for s in sections if s.level >= DEFINITION and s.heading}
        file_name = source.parent.name if source.stem in _PACKAGE_FILES else source.stem
        features += [CODE, *roles, _format_name(_stem_words(file_name))]
        features += sorted(map(format_definition, names))
    return features


def format_extension(suffix: str) -> str:
    return f"extension:{suffix}"


def format_definition(name: str) -> str:
    """Return the feature of `name`, without its qualifiers and its type parameters."""
    return "defines:" + re.split(r"\.|::", name.partition("<")[0])[-1]


def list_name_features(query: str) -> list[str]:
    """Return the feature of each file name whose words are adjacent in `query`, in any order."""
    stems = _stem_words(query)
    names = (
        stems[start : start + count]
        for start in range(len(stems))
        for count in range(1, MAX_NAME_WORDS + 1)
    )
    return sorted(set(map(_format_name, names)))


def match_features(*features: str) -> Filter:
    return (AnyOf(FIELD, features),)


@lru_cache(maxsize=256)
def _stem_words(text: str) -> tuple[int, ...]:
    """Return the BM25 term id of each word of `text` that is no stop word."""
    return tuple(
        id for word in _NAME_WORD.findall(text) for id in _STEMMER.embed_query(word).indices
    )


def _format_name(stems: Sequence[int]) -> str:
    return f"name:{sum(stems):x}"
