"""Text analysis that the engine's tokenizer lacks: accents, codes, identifiers and n-grams."""

import re
import unicodedata
from collections.abc import Iterator

LEADING_WORD_COUNT = 16  # The prefix of a passage that usually holds its title.

# A match is indexed as one term in addition to its parts. Matches may overlap: `config.max_size`.
_PUNCTUATED_CODES = [
    re.compile(pattern)
    for pattern in (
        r"(?<!\d)\d++(?:[.,:/]\d++)+",  # 3.2.1 and 7,45
        r"\b(?=[\w-]{0,60}\d)\w++(?:-\w++)+",  # AB-1042-C
        r"(?<=--)[a-z]++(?:-[a-z]++)+",  # --force-with-lease
        r"(?<![^\W_])[^\W_]++(?:_++[^\W_]++)+",  # max_retry_count
        r"\b[^\W\d]\w++(?:(?:\.|::)[^\W\d]\w++)+",  # os.path.join
        r"\b[A-Za-z]++(?:\+\+|#(?!\w))",  # C++ and C#
    )
]
# The engine's tokenizer does not split these: E4012, 8814092 and getPanelAngle.
_ALPHANUMERIC_CODE = re.compile(
    r"(?<![\w.,-])(?:(?=[^\W_]{0,60}\d)(?=\d*[^\W\d_])[^\W_]{3,}|\d{5,}|[a-z]+[A-Z][a-z][^\W_]*)"
    r"(?![\w-]|[.,]\d)"
)
_ABBREVIATION = re.compile(r"\b[A-Z]{2,4}\b")
_DASHES = re.compile("[\u2010-\u2013\u2212]")
_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))
_ACCENTS = re.compile("(?<=[A-Za-z])[\u0300-\u036f]+")
# These letters have no Unicode decomposition.
_ASCII_EQUIVALENTS = str.maketrans(
    dict(zip("łøđðħıßæœþ", [*"loddhi", "ss", "ae", "oe", "th"], strict=True))
)
_WORD = re.compile(r"[\w\u00ad\u200b\u2060\ufeff]+")
# Thai and Lao, kana, Chinese characters, Hangul: no spaces, or particles attached to the word.
_UNSEGMENTED_RUN = re.compile(
    "[\u0e00-\u0eff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af]+"
)
_WORD_WITH_INNER_CAPITAL = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9][a-z0-9]*+[A-Z][A-Za-z0-9]*")
# utf8|Decode, get|URL and HTTP|Client, but not mRNA or URLs.
_CASE_BOUNDARY = re.compile(
    r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
)


def analyze_text(text: str) -> tuple[str, list[str]]:
    """Return the words of `text` with their variants appended, and its character n-grams.

    >>> words, ngrams = analyze_text("계약을 getUser")
    >>> words.split(), ngrams
    (['getUser', 'get', 'User'], ['계', '약', '을', '계약', '약을'])
    """
    variants = [*generate_normalized_spellings(text), *generate_identifier_parts(text)]
    return extract_ngrams(" ".join([text, *variants]))


def extract_ngrams(text: str) -> tuple[str, list[str]]:
    """Return `text` without its unsegmented scripts, and their character unigrams and bigrams."""
    if text.isascii():
        return text, []
    ngrams = [
        run[start : start + size]
        for run in _UNSEGMENTED_RUN.findall(text)
        for size in (1, 2)
        for start in range(len(run) - size + 1)
    ]
    return _UNSEGMENTED_RUN.sub(" ", text), ngrams


def generate_identifier_parts(text: str) -> Iterator[str]:
    """Yield the parts of each mixed-case identifier. The engine splits at underscores itself.

    >>> list(generate_identifier_parts("XMLHttpRequest, _toJSON and URLs"))
    ['XML', 'Http', 'Request', 'to', 'JSON']
    """
    for word in _WORD_WITH_INNER_CAPITAL.findall(text):
        if len(parts := _CASE_BOUNDARY.split(word)) > 1:
            yield from parts


def generate_normalized_spellings(text: str) -> Iterator[str]:
    """Yield each word of `text` that has accents or invisible characters, with those removed.

    >>> list(generate_normalized_spellings("From Łódź, by re\u00adturn post"))
    ['lodz', 'return']
    """
    if text.isascii():
        return
    for word in _WORD.findall(" ".join(word for word in text.split() if not word.isascii())):
        visible = word.translate(_INVISIBLE_CHARACTERS).lower()
        unaccented = _ACCENTS.sub("", unicodedata.normalize("NFD", visible)).translate(
            _ASCII_EQUIVALENTS
        )
        forms = dict.fromkeys([visible, unicodedata.normalize("NFC", unaccented)])
        yield from (form for form in forms if form != word.lower())


def find_punctuated_codes(text: str) -> list[str]:
    """Return the codes in `text` that contain punctuation, in lower case.

    >>> find_punctuated_codes("Set max_retries in v3.2.1, for C++ and part AB-1042-C.")
    ['3.2.1', 'ab-1042-c', 'max_retries', 'c++']
    """
    words = (word for word in text.split() if not word.rstrip(".,").isalpha())
    if not (non_alphabetic := _DASHES.sub("-", " ".join(words))):
        return []
    return [
        code.lower() for pattern in _PUNCTUATED_CODES for code in pattern.findall(non_alphabetic)
    ]


def find_alphanumeric_codes(text: str) -> list[str]:
    """Return the codes in `text` that contain no punctuation, in their original case."""
    return _ALPHANUMERIC_CODE.findall(text)


def find_codes(text: str) -> list[str]:
    """Return every code in `text`, in lower case."""
    return [*find_punctuated_codes(text), *map(str.lower, find_alphanumeric_codes(text))]


def find_leading_codes(text: str) -> list[str]:
    """Return the codes of the first word that has any, among the first LEADING_WORD_COUNT."""
    words = text.split(maxsplit=LEADING_WORD_COUNT)[:LEADING_WORD_COUNT]
    return next(filter(None, (find_codes(word) for word in words if not word.isalpha())), [])


def find_abbreviations(text: str) -> list[str]:
    """Return the short upper-case words of `text`, such as IT, US and WHO."""
    return [] if text.isupper() and len(text.split()) > 2 else _ABBREVIATION.findall(text)
