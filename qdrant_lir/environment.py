"""Process-wide configuration of dependencies, applied when the package is imported."""

import os
import sys

DEFAULT_HUB_TIMEOUT_SECONDS = 10
MAX_HUB_TIMEOUT_SECONDS = 3600  # The hub's HTTP client raises OverflowError on very large values.


def disable_telemetry() -> None:
    """Disable the telemetry of ONNX Runtime and the hub client, even if they are imported.

    Both read their variable at import, and `qdrant_client` imports both if fastembed is installed.
    """
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if onnxruntime := sys.modules.get("onnxruntime"):
        onnxruntime.disable_telemetry_events()
    _set_hub_constant("HF_HUB_DISABLE_TELEMETRY", 1)


def clamp_hub_timeouts() -> None:
    """Replace each hub timeout variable that the hub client would raise an error on."""
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        if name in os.environ:
            try:
                seconds = int(min(float(os.environ[name]), MAX_HUB_TIMEOUT_SECONDS))
            except ValueError, OverflowError:
                seconds = 0
            _set_hub_constant(name, seconds if seconds > 0 else DEFAULT_HUB_TIMEOUT_SECONDS)


def _set_hub_constant(name: str, value: int) -> None:
    os.environ[name] = str(value)
    if constants := sys.modules.get("huggingface_hub.constants"):
        setattr(constants, name, value)
