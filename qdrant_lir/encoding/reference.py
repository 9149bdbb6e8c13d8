"""Load models with sentence-transformers. Importing this module does not import torch."""

from typing import Any

from qdrant_lir.encoding.checkpoint import Checkpoint
from qdrant_lir.encoding.sources import Source, download_files, find_source
from qdrant_lir.encoding.templates import find_template
from qdrant_lir.extras import require_extra


def load_reference(checkpoint: Checkpoint, name: str, *, trust: bool) -> Any:
    """Load the model that `checkpoint` was exported from. `name` is its name in the settings."""
    require_extra("torch", f'Loading model "{name}" with sentence-transformers')
    from qdrant_lir.encoding.torch import loading

    source = Source(checkpoint.source)
    if checkpoint.hub_name and (
        template := find_template(checkpoint.hub_name, checkpoint.revision)
    ):
        # Filling the template downloaded only the weights and the tokenizer.
        source = Source(
            download_files(checkpoint.hub_name, str(checkpoint.revision), template.files)
        )
    elif not source.directory.is_dir():  # The hub cache was cleared, or is on another machine.
        fallback_name = name if checkpoint.revision else str(checkpoint.source)
        source = find_source(checkpoint.hub_name or fallback_name, checkpoint.revision)
    return loading.load_embedding_model(source, trust=trust)


def load_cross_encoder(name: str, device: str | None, *, trust: bool) -> Any:
    """Load a cross-encoder from a directory or the hub."""
    require_extra("torch", "A cross-encoder")
    from qdrant_lir.encoding.torch import loading

    source = find_source(name, organization="cross-encoder")
    return loading.load_cross_encoder(source, device, trust=trust)
