"""Rewrite the WordprocessingML that anydoc would drop or change as plain runs."""

import re
from collections.abc import Iterator

from lxml import etree

from qdrant_lir.readers.prose.content import collapse_whitespace
from qdrant_lir.readers.prose.notation import decode_symbol_font, get_script_marker
from qdrant_lir.readers.prose.office import Element, get_attribute

_UNUSED_FORMATTING = ("rFonts", "sz", "szCs", "lang", "color", "spacing", "proofErr")


def normalize_part(root: Element, styles: Element) -> None:
    """Edit the part `root` in place. `styles` is the root of styles.xml."""
    namespace = f"{{{etree.QName(root).namespace}}}"
    styles_by_id = {get_attribute(style, "styleId"): style for style in styles}
    for paragraph in _list_paragraphs(root, styles, r"toc \d"):
        paragraph.clear()  # A table of contents entry repeats a heading.
    for ruby in list(root.iter(f"{namespace}ruby")):
        _replace_with_text(ruby, "".join(t.text or "" for t in ruby.iterfind("{*}rubyBase//{*}t")))
    for hyphen in list(root.iter(f"{namespace}noBreakHyphen")):
        _replace_with_text(hyphen, "-")
    for symbol in list(root.iter(f"{namespace}sym")):
        character = chr(int(get_attribute(symbol, "char") or "20", 16))
        _replace_with_text(symbol, decode_symbol_font(character, get_attribute(symbol, "font")))
    previous_position = previous_text = ""
    for run in root.iter(f"{namespace}r"):
        style = styles_by_id.get(get_attribute(run.find("{*}rPr/{*}rStyle"), "val"), run)
        font = _get_run_property(run, style, "rFonts", "ascii")
        position = _get_run_property(run, style, "vertAlign", "val")
        for node in run.iterchildren("{*}t"):
            text = decode_symbol_font(node.text or "", font or "Symbol", only_private_use=not font)
            if position != previous_position:
                text = get_script_marker(position, previous_text, text) + text
            node.text, previous_text, previous_position = text, text, position
    # anydoc skips table rows inside these wrappers, and limits the node count of a part.
    etree.strip_elements(root, f"{namespace}sdtPr", f"{namespace}sdtEndPr")
    etree.strip_tags(root, *(namespace + tag for tag in ("sdt", "sdtContent", "customXml")))
    etree.strip_elements(root, *(namespace + tag for tag in _UNUSED_FORMATTING))


def find_title(root: Element, styles: Element) -> str:
    """Return the text of the first paragraph in the style "Title", or ""."""
    paragraphs = _list_paragraphs(root, styles, "title")
    return next(filter(None, map(_extract_text, paragraphs)), "")


def iter_paragraph_texts(root: Element) -> Iterator[str]:
    """Yield the text of each paragraph, and of each text box once. This consumes `root`."""
    etree.strip_elements(root, "{*}Fallback")
    texts = []
    for paragraph in reversed(list(root.iter("{*}p"))):  # A text box nests paragraphs.
        texts.append(_extract_text(paragraph))
        paragraph.clear()
    return filter(None, reversed(texts))


def replace_with_paragraph(element: Element, text: str) -> None:
    namespace = f"{{{etree.QName(element).namespace}}}"
    element.clear()
    element.tag = f"{namespace}p"
    etree.SubElement(etree.SubElement(element, f"{namespace}r"), f"{namespace}t").text = text


def _list_paragraphs(root: Element, styles: Element, style_pattern: str) -> list[Element]:
    """Return the paragraphs whose style name matches the regular expression `style_pattern`."""
    style_ids = {
        get_attribute(style, "styleId")
        for style in styles
        if re.fullmatch(style_pattern, get_attribute(style.find("{*}name"), "val").lower())
    }
    paragraphs = root.iter("{*}p")
    return [p for p in paragraphs if get_attribute(p.find("{*}pPr/{*}pStyle"), "val") in style_ids]


def _extract_text(paragraph: Element) -> str:
    nodes = paragraph.iter("{*}t", "{*}tab", "{*}ptab", "{*}br", "{*}cr")
    return collapse_whitespace("".join(node.text or " " for node in nodes))


def _replace_with_text(element: Element, text: str) -> None:
    element.clear()
    element.tag, element.text = f"{{{etree.QName(element).namespace}}}t", text
    element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")


def _get_run_property(run: Element, style: Element, tag: str, attribute: str) -> str:
    path = f"{{*}}rPr/{{*}}{tag}"
    return get_attribute(run.find(path), attribute) or get_attribute(style.find(path), attribute)
