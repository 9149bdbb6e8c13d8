"""The base class of all settings, and the error message for an invalid value."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from qdrant_lir.errors import UsageError, format_suggestion

COMMA_SEPARATED = BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v)
_MESSAGES = {
    "greater_than_equal": "It must be {ge:g} or more",
    "less_than_equal": "It is past the limit of {le:,g}",
}


class SettingsSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    def get_explicit_values(self, section: type[BaseModel]) -> dict[str, Any]:
        """Return the settings of `section` that were set explicitly."""
        return {n: getattr(self, n) for n in self.model_fields_set & section.model_fields.keys()}

    def reset_section(self, section: type[BaseModel]) -> Self:
        """Return a copy in which the settings of `section` have their defaults."""
        kept = self.model_fields_set - section.model_fields.keys()
        return self.model_construct(**{name: getattr(self, name) for name in kept})


def validate_settings[S: BaseModel](section: type[S], values: Mapping[str, Any], source: str) -> S:
    """Build `section` from `values`. Raise UsageError that names the setting and its `source`."""
    try:
        return section(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            hint = format_suggestion(name, section.model_fields) or " Remove it."
            raise UsageError(f'Unknown setting "{name}" in {source}.{hint}') from None
        template = _MESSAGES.get(problem["type"])
        cause = template.format(**problem["ctx"]) if template else problem["msg"]
        cause = cause.removeprefix("Value error, ")
        raise UsageError(f"{name} = {problem['input']!r:.200} in {source}: {cause}.") from None
