"""Checks for the optional dependencies that each extra installs."""

from importlib.util import find_spec

from qdrant_lir.errors import ModelError

_MODULES_BY_EXTRA = {
    "torch": ("torch", "sentence_transformers", "onnx", "onnxscript"),
    "splade": ("fastembed",),
    "ocr": ("rapidocr",),
}


def has_extra(extra: str) -> bool:
    """Return whether the modules of `extra` are installed, without importing them."""
    return all(map(find_spec, _MODULES_BY_EXTRA[extra]))


def format_install_command(extra: str) -> str:
    return f'pip install ".[{extra}]"'


def require_extra(extra: str, feature: str) -> None:
    """Raise ModelError with the install command unless `extra` is installed."""
    if not has_extra(extra):
        raise ModelError(
            f'{feature} needs the "{extra}" extra. In the qdrant-lir checkout, run: '
            f"{format_install_command(extra)}"
        )
