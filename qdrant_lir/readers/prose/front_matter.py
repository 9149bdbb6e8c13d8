"""The YAML or TOML at the top of a Markdown file."""

import re
import tomllib
from typing import Any

import yaml

from qdrant_lir.records import validate_metadata

_FRONT_MATTER = re.compile(
    r"\s*(?:---[ \t]*\n(?P<yaml>.*?)\n(?:---|\.\.\.)|\+\+\+[ \t]*\n(?P<toml>.*?)\n\+\+\+)[ \t]*$",
    re.DOTALL | re.MULTILINE,
)
_FIELD = re.compile(r"([\w-]+): +(.*)")


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):
            raise ValueError("YAML aliases are not supported: they can expand exponentially.")
        return super().compose_node(parent, index)


def _construct_boolean(loader: _Loader, node: yaml.ScalarNode) -> bool | str:
    """Parse booleans as YAML 1.2 does, so that `lang: no` stays a string."""
    return {"true": True, "false": False}.get(node.value.lower(), str(node.value))


_Loader.add_constructor("tag:yaml.org,2002:bool", _construct_boolean)


def parse_front_matter(text: str) -> tuple[dict[str, Any], int]:
    """Return the fields and the end offset, or ({}, 0) if there is no valid front matter."""
    if not (match := _FRONT_MATTER.match(text)):
        return {}, 0
    try:
        fields = validate_metadata(_parse_fields(match))
    except ValueError, RecursionError:
        return {}, 0
    return fields, match.end() if fields else 0


def _parse_fields(match: re.Match[str]) -> object:
    if match["toml"] is not None:
        return tomllib.loads(match["toml"])
    try:
        return yaml.load(match["yaml"], _Loader)
    except yaml.YAMLError:  # `title: Pears: a guide` is common, but invalid YAML.
        lines = [_FIELD.fullmatch(line) for line in match["yaml"].split("\n") if line.strip()]
        return {line[1]: line[2].strip() for line in lines if line} if all(lines) else None
