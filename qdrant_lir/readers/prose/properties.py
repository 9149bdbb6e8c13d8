"""The title, author and creation date that a file declares, without placeholders."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from qdrant_lir.readers.prose.content import collapse_whitespace

PASSWORD_MESSAGE = "It is password-protected. Save a copy without the password."
_PLACEHOLDER_TITLE = re.compile(
    r"^(untitled\b|microsoft \w+ - )|^(word |powerpoint )?(document|presentation|slide) ?\d*$"
    r"|^\W*(anonymous|unknown|unspecified|none|null|(no )?title)?\W*$"
    r"|\.(docx?|pptx?|xlsx?|od[tp]|rtf|pdf|dvi|tex|indd|qxd|txt)$",
    re.IGNORECASE,
)
_PLACEHOLDER_AUTHOR = re.compile(
    r"\W*(anonymous|unknown( author)?|unspecified|un-?named|none|null|n/a|author|owner"
    r"|admin(istrator)?|((microsoft )?office |windows )?user|python-\w+|pptxgenjs|apache poi)?\W*",
    re.IGNORECASE,
)
# Epochs, and the constant dates that ReportLab, python-docx and python-pptx write
_PLACEHOLDER_DATE = re.compile(
    r"0|160[01]|1899-12-3|(1904|1970|1980)-01-01|2000-01-01T00:00:00"
    r"|2013-12-2[34]T..:15:00|2013-01-27T..:14:16"
)


def clean_title(title: str | None) -> str:
    """Return the title property, or "" if it is a generated placeholder."""
    title = collapse_whitespace(title or "")
    return "" if _PLACEHOLDER_TITLE.search(title[:1000]) else title


def make_metadata(author: str | None, created: str | None) -> dict[str, Any]:
    """Return the fields `author` and `created` (ISO 8601), omitting placeholders."""
    metadata = {}
    if not _PLACEHOLDER_AUTHOR.fullmatch(author := collapse_whitespace(author or "")[:1000]):
        metadata["author"] = author
    created = (created or "").strip()
    with suppress(ValueError):
        if not re.fullmatch(r"\d{4}(-[01]\d(-[0-3]\d)?)?", created):
            created = datetime.fromisoformat(created).isoformat(timespec="seconds")
        if not _PLACEHOLDER_DATE.match(created):
            metadata["created"] = created
    return metadata
