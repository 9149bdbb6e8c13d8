"""Detect the navigation menus, banners and footers of a web page."""

import re

from selectolax.lexbor import LexborNode

_CONTENT = "main, [role=main], article"
_ROLES = {"navigation", "search", "menu", "menubar"}
_MENU_NAME = re.compile(
    r"(?<![a-z])(\w*nav(bar|igation|header|footer)?|\w*menu|\w*sidebar|breadcrumbs?|toc|related"
    r"|pagination|pager|header|footer|skip|social|share)(?![a-z])",
    re.IGNORECASE,
)
_FOOTER_NAME = re.compile(
    r"((site|page|main|global)[-_]?)?footer|cookie[-_]?(banner|bar|consent|notice)", re.IGNORECASE
)
_CONTAINER_TAGS = {"div", "ul", "ol", "p", "table", "header", "aside", "dl", "center"}
_MAX_DEPTH = 40  # Measuring every element of a deeper tree would take quadratic time.
MAX_FOOTER_LETTERS = 600


class BoilerplateFilter:
    """Classifies the elements of one page, in document order."""

    def __init__(self, body: LexborNode) -> None:
        self._has_content = body.css_first(_CONTENT) is not None

    @staticmethod
    def is_main_content(tag: str, role: str | None) -> bool:
        return tag in ("main", "article") or role == "main"

    def is_boilerplate(self, node: LexborNode, depth: int, in_content: bool, at_top: bool) -> bool:
        tag, attributes = node.tag, node.attributes
        role = attributes.get("role")
        is_menu = tag == "nav" or role in _ROLES
        is_footer = tag == "footer" or role == "contentinfo"
        if not (is_menu or is_footer or tag in _CONTAINER_TAGS) or depth > _MAX_DEPTH:
            return False
        names = f"{attributes.get('id') or ''} {attributes.get('class') or ''}"
        if is_menu:  # An unclosed <nav> contains the rest of the page.
            return not node.css_first(_CONTENT) and (
                _compute_link_density(node) > 0.2 or _is_short(node)
            )
        if is_footer or any(map(_FOOTER_NAME.fullmatch, names.split())):
            belongs_to_content = in_content or (
                node.parent and node.parent.tag in ("blockquote", "figure")
            )
            is_notes = "note" in names.lower() or node.css_first("[class*=footnote], [id^=fn]")
            if not belongs_to_content and not is_notes and (is_footer or _is_short(node)):
                return not node.css_first(_CONTENT)
        has_menu_name = tag == "header" or role == "banner" or bool(_MENU_NAME.search(names))
        is_outside_content = self._has_content and not in_content
        if not (has_menu_name or is_outside_content or at_top or tag in ("ul", "ol")):
            return False
        if node.css_first(_CONTENT) or _has_content_heading(node, has_menu_name):
            return False
        links = node.css("a[href]")
        if has_menu_name:
            return bool(links) and _compute_link_density(node) > 0.5
        in_page = all((link.attributes["href"] or "").startswith("#") for link in links)
        return (
            len(links) >= 3
            and (is_outside_content or at_top or in_page)
            and _compute_link_density(node) > 0.85
        )


def _has_content_heading(node: LexborNode, has_menu_name: bool) -> bool:
    """Return whether `node` has a page heading. A heading that links elsewhere is a logo."""
    headings = node.css("h1" if has_menu_name else "h1, h2, h3")
    return any(not heading.css_first("a[href]:not([href^='#'])") for heading in headings)


def _count_letters(node: LexborNode) -> int:
    return len(re.sub(r"\W+", "", node.text()))


def _is_short(node: LexborNode) -> bool:
    return _count_letters(node) <= MAX_FOOTER_LETTERS


def _compute_link_density(node: LexborNode) -> float:
    """Return the fraction of the letters in `node` that are inside links."""
    return sum(map(_count_letters, node.css("a[href]"))) / max(_count_letters(node), 1)
