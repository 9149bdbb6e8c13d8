"""Plain-text notation for list numbers, superscripts and symbol fonts."""

import re

_ORDINAL_SUFFIXES = {"st", "nd", "rd", "th", "e", "er", "re", "ère", "ème", "o", "a", "tm"}
_ROMAN_DIGITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
# The Adobe Symbol encoding, from 0x20 and from 0xA0
_SYMBOL_LOW = (
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"  # noqa: RUF001
    "‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"  # noqa: RUF001
)
_SYMBOL_HIGH = "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑"  # noqa: RUF001
_FONT_ENCODINGS = {
    "symbol": dict(enumerate(_SYMBOL_LOW, 0x20)) | dict(enumerate(_SYMBOL_HIGH, 0xA0)),
    "wingdings": dict(zip(b"\x6f\xa8\xe0\xfb\xfc\xfd\xfe", "☐☐→✗✓☒☑", strict=True)),
}
_PRIVATE_USE_OFFSET = 0xF000


def format_list_number(number: int, style: str) -> str:
    """Format `number` in the style of `<ol type>`: "1", "a", "A", "i" or "I"."""
    label = str(number)
    if style in ("a", "A") and 0 < number <= 26:
        label = chr(ord("a") + number - 1)
    elif style in ("i", "I") and 0 < number < 100:
        tens = _ROMAN_DIGITS[number // 10].translate(str.maketrans("ivx", "xlc"))
        label = tens + _ROMAN_DIGITS[number % 10]
    return label.upper() if style.isupper() else label


def get_script_marker(position: str, preceding_text: str, text: str) -> str:
    """Return the marker that keeps `text` apart from its base, as in 10^6 and 101_2.

    `position` starts with "sup" or "sub". "1st" and "H2O" need no marker.
    """
    if position.startswith("sub"):
        return "_" * (preceding_text[-1:].isdigit() and text[:1].isdigit())
    is_exponent = position.startswith("sup") and re.match(r"[-+\u2212\u2013]|[^\W_]", text)
    return "^" if is_exponent and text.strip().lower() not in _ORDINAL_SUFFIXES else ""


def decode_symbol_font(text: str, font: str, *, only_private_use: bool = False) -> str:
    """Map `text` from the encoding of `font` to Unicode, if `font` is a known symbol font."""
    if not (encoding := _FONT_ENCODINGS.get(font.lower())):
        return text
    return "".join(
        encoding.get(ord(character) - _PRIVATE_USE_OFFSET)
        or (character if only_private_use else encoding.get(ord(character), character))
        for character in text
    )
