"""The model-labelled questions, and the test of whether a passage answers one."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Question:
    manual: str
    question: str
    pattern: str  # phrases between " | ", one of which a correct passage contains
    is_held_out: bool

    def is_answered_by(self, manual: str, passage: str) -> bool:
        text = _normalize_text(passage)
        return manual == self.manual and any(
            _normalize_text(phrase) in text for phrase in self.pattern.split(" | ")
        )


def load_questions() -> list[Question]:
    """Every third question is held out, and nothing is tuned on it."""
    with Path(__file__).with_name("questions.tsv").open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [Question(**row, is_held_out=number % 3 == 2) for number, row in enumerate(rows)]


def _normalize_text(text: str) -> str:
    """Keep only letters and digits, so that spacing, hyphens and markup do not affect a match."""
    return re.sub(r"[\W_]+", "", text).casefold()
