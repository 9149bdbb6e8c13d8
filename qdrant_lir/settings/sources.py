"""Settings sources, by precedence: arguments, QDRANT_LIR_* variables, a file, a preset."""

import logging
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    TomlConfigSettingsSource,
)

from qdrant_lir.errors import UsageError, format_suggestion
from qdrant_lir.filesystem.decoding import read_text
from qdrant_lir.settings.search import MODE_PARTS
from qdrant_lir.settings.sections import PRESETS, AllSections
from qdrant_lir.settings.validation import validate_settings

log = logging.getLogger(__name__)

DEFAULT_FILE = Path("qdrant-lir.toml")
ENV_PREFIX = "QDRANT_LIR_"
# A key from a higher-precedence source discards these settings from lower-precedence sources.
OVERRIDES = {"index": ("url", "collection"), "url": ("index",), "mode": MODE_PARTS}


class Settings(BaseSettings, AllSections):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, validate_default=False)

    config: Path | None = Field(default=None, exclude=True)  # the file, if the user named one

    @classmethod
    def load(cls, config: str | Path | None = None, **arguments: object) -> Self:
        """Load the settings from every source. An argument that is None is treated as unset."""
        values: dict[str, Any] = {name: v for name, v in arguments.items() if v is not None}
        validate_settings(AllSections, values, "the arguments")
        if explicit_path := config or os.environ.get(f"{ENV_PREFIX}CONFIG"):
            values["config"] = explicit_path
        return cls(**values)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        file = _FileSource(settings_cls, init_settings().get("config"))
        return (
            init_settings,
            _EnvironmentSource(settings_cls),
            file,
            _PresetSource(settings_cls, {}),
        )


class _EnvironmentSource(EnvSettingsSource):
    def __call__(self) -> dict[str, Any]:
        """Return the variables whose names match or resemble a setting.

        Unrelated variables may share the prefix, as in Kubernetes.
        """
        prefix = ENV_PREFIX.lower()
        values = {
            n.removeprefix(prefix): v for n, v in self.env_vars.items() if n.startswith(prefix)
        }
        recognized = {
            n: v for n, v in values.items() if format_suggestion(n, AllSections.model_fields)
        }
        return _validate_source(self.current_state, recognized, f"the {ENV_PREFIX}* variables")


class _FileSource(TomlConfigSettingsSource):
    def __init__(self, settings_cls: type[BaseSettings], explicit_path: str | Path | None) -> None:
        self._path, self._is_explicit = Path(explicit_path or DEFAULT_FILE), bool(explicit_path)
        super().__init__(settings_cls, self._path)

    def _read_files(self, *_: Any, **__: Any) -> dict[str, Any]:
        """Read the file in any encoding. Raise UsageError if an explicit file is missing."""
        try:
            present = self._is_explicit or self._path.exists()
            return tomllib.loads(read_text(self._path)) if present else {}
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot read the settings file {self._path}: {error}") from None

    def __call__(self) -> dict[str, Any]:
        values = _validate_source(self.current_state, self.toml_data, str(self._path))
        # The working directory may be untrusted, such as a clone or an unpacked archive.
        is_untrusted = not self._is_explicit and "trust_remote_code" not in self.current_state
        if is_untrusted and values.pop("trust_remote_code", False):
            log.warning(
                f"trust_remote_code in ./{DEFAULT_FILE} is ignored, since that file was not named. "
                f"If you trust it, give --config {DEFAULT_FILE} or --trust-remote-code."
            )
        return values


class _PresetSource(InitSettingsSource):
    def __call__(self) -> dict[str, Any]:
        return dict(PRESETS.get(self.current_state.get("preset", ""), {}))


def drop_overridden(overriding: Mapping[str, object], values: Mapping[str, Any]) -> dict[str, Any]:
    overridden = {name for key in overriding.keys() & OVERRIDES.keys() for name in OVERRIDES[key]}
    return {name: value for name, value in values.items() if name not in overridden}


def _validate_source(
    overriding: Mapping[str, Any], values: Mapping[str, Any], source: str
) -> dict[str, Any]:
    """Validate `values`, naming `source` in an error, and drop the overridden ones."""
    if values:
        validate_settings(AllSections, values, source)
    return drop_overridden(overriding, values)
