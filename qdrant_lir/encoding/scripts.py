"""Detect the writing systems that a model's vocabulary covers."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from functools import cache

from tokenizers import Tokenizer

# English BERT has about 500 Chinese characters and 100 Cyrillic ones, and supports neither script.
# Multilingual vocabularies have over a thousand entries for each script that they were trained on.
MIN_TOKENS_PER_SCRIPT = 600


@cache
def get_script(letter: str) -> str:
    script = unicodedata.name(unicodedata.normalize("NFKD", letter)[0], "").split(" ")[0]
    return "KANA" if script.startswith(("HIRAGANA", "KATAKANA")) else script


def list_covered_scripts(tokenizer: Tokenizer) -> list[str]:
    pieces = tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])
    counts = Counter(get_script(piece[-1]) for piece in pieces if piece[-1:].isalpha())
    min_count = min(MIN_TOKENS_PER_SCRIPT, max(counts.values(), default=0))
    return sorted(script for script, count in counts.items() if count >= min_count)


def compute_readable_share(text: str, scripts: Collection[str]) -> float:
    """Return the share of the letters of `text` that are in `scripts`, or 1 if it has none."""
    is_covered = [get_script(letter) in scripts for letter in text if letter.isalpha()]
    return sum(is_covered) / len(is_covered) if is_covered else 1.0
