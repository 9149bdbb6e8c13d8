"""Load a checkpoint with sentence-transformers, which defines what a checkpoint means."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import transformers
from sentence_transformers import CrossEncoder, MultiVectorEncoder, SentenceTransformer
from sentence_transformers.base.modules import Transformer
from sentence_transformers.util import load_file_path

from qdrant_lir.encoding.sources import Source, find_network_error, make_download_error
from qdrant_lir.errors import ModelError, get_first_line


def load_embedding_model(source: Source, *, trust: bool) -> Any:
    """Load a dense or ColBERT model. The wrong class would add a random projection."""
    with _guard_loading(source, trust):
        model_class = MultiVectorEncoder if _is_colbert(source) else SentenceTransformer
        model = _load_model(model_class, source, "cpu", trust)
        # The digest covers these files, whether or not the tokenizer reads them.
        for file_name in ("tokenizer.json", "vocab.txt", "vocab.json"):
            _download_file(source, file_name)
    if not isinstance(model[0], Transformer):
        raise ModelError(
            f"The model {_get_name(source)} has no transformer module, and so no token embeddings."
        )
    return model.float().eval()


def load_cross_encoder(source: Source, device: str | None, *, trust: bool) -> Any:
    """Load a cross-encoder. Raise ModelError unless it has a trained head with one label."""
    with _guard_loading(source, trust):
        model = _load_model(CrossEncoder, source, device, trust)
        missing_weights = _list_missing_weights(model[0], source)
    if missing_weights:
        cause = f"it has no trained head, and {missing_weights[0]} would be random"
    elif model.num_labels != 1:
        cause = f"its head outputs {model.num_labels} labels instead of one score"
    else:
        return model
    raise ModelError(
        f"The model {_get_name(source)} is not a cross-encoder: {cause}. "
        "Try cross-encoder/ms-marco-MiniLM-L6-v2."
    )


@contextmanager
def suppress_library_logs() -> Iterator[None]:
    """Disable the load reports and progress bars of transformers and torch."""
    disabled_level = logging.root.manager.disable
    had_progress_bars = transformers.logging.is_progress_bar_enabled()
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.disable(disabled_level)
        if had_progress_bars:
            transformers.logging.enable_progress_bar()


def _list_missing_weights(transformer: Any, source: Source) -> list[str]:
    """Return the weights that the files lack. transformers reports them only to its caller."""
    network = transformer.model
    first_module = next(iter(_read_json(source, "modules.json")), {"path": ""})
    _, report = type(network).from_pretrained(
        source.directory / first_module["path"], config=network.config, output_loading_info=True
    )
    # If later modules compute the score, the network's pooler is never run.
    unused = ("pooler.",) if transformer.transformer_task == "feature-extraction" else ()
    return sorted(key for key in report["missing_keys"] if not key.startswith(unused))


def _load_model(
    model_class: Callable[..., Any], source: Source, device: str | None, trust: bool
) -> Any:
    options = _get_hub_options(source)
    return model_class(_get_name(source), device=device, trust_remote_code=trust, **options)


@contextmanager
def _guard_loading(source: Source, trust: bool) -> Iterator[None]:
    """Reject custom code unless `trust` is set, and convert loader errors to ModelError."""
    try:
        with suppress_library_logs():
            if not trust and _has_custom_code(source):
                raise ModelError(
                    f"The model {_get_name(source)} requires custom code. "
                    "Review that code, then allow it with --trust-remote-code."
                )
            yield
    except ModelError:
        raise
    except Exception as error:  # A malformed checkpoint can make the loader raise any type.
        if find_network_error(error):
            raise make_download_error(_get_name(source), error) from error
        raise ModelError(
            f"sentence-transformers cannot load {_get_name(source)} ({get_first_line(error)}). "
            "Name a sentence-transformers or ColBERT checkpoint."
        ) from error


def _get_name(source: Source) -> str:
    return source.hub_name or str(source.directory)


def _get_hub_options(source: Source) -> dict[str, Any]:
    """Return the loader arguments that download into `source.directory`."""
    if not source.hub_name:
        return {}
    return {"revision": source.directory.name, "cache_folder": str(source.directory.parents[2])}


def _download_file(source: Source, file_name: str) -> str | None:
    return load_file_path(_get_name(source), file_name, **_get_hub_options(source))


def _read_json(source: Source, file_name: str) -> Any:
    path = _download_file(source, file_name)
    return json.loads(Path(path).read_bytes()) if path else {}


def _is_colbert(source: Source) -> bool:
    model_type = _read_json(source, "config_sentence_transformers.json").get("model_type")
    architectures = _read_json(source, "config.json").get("architectures") or []
    module_types = [module["type"] for module in _read_json(source, "modules.json")]
    return (
        model_type in ("ColBERT", "MultiVectorEncoder")
        or "HF_ColBERT" in architectures
        or any(module_type.startswith("pylate.") for module_type in module_types)
    )


def _has_custom_code(source: Source) -> bool:
    configs = (_read_json(source, name) for name in ("config.json", "tokenizer_config.json"))
    return any("auto_map" in config for config in configs) or not all(
        module["type"].startswith(("sentence_transformers.", "pylate."))
        for module in _read_json(source, "modules.json")
    )
