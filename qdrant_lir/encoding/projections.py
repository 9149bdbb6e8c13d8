"""Load the projection of a checkpoint's layers, fitting and caching it on first use."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from qdrant_lir.arrays import Float32Array
from qdrant_lir.encoding.checkpoint import Checkpoint
from qdrant_lir.encoding.layers import Layers, fit_projection
from qdrant_lir.encoding.network import Network, format_layer_output
from qdrant_lir.encoding.samples import generate_sample_texts
from qdrant_lir.encoding.templates import find_template, get_template_directory
from qdrant_lir.encoding.tokens import Preprocessor
from qdrant_lir.filesystem.cache import write_atomically


def list_token_outputs(checkpoint: Checkpoint, layers: Layers) -> list[str]:
    """Return the names of the network outputs that hold `layers`."""
    return [format_layer_output(n) if n < checkpoint.layers else "tokens" for n in layers]


def get_projection_path(directory: Path, layers: Layers) -> Path:
    return directory / f"projection-{'-'.join(map(str, layers))}.npy"


def read_projection(checkpoint: Checkpoint, layers: Layers) -> Float32Array | None:
    """Return the shipped or cached projection of `layers`, or None if there is no valid file."""
    directories = [checkpoint.export]
    if checkpoint.hub_name and find_template(checkpoint.hub_name, checkpoint.revision):
        directories.insert(0, get_template_directory(checkpoint.hub_name))
    for directory in directories:
        with suppress(FileNotFoundError, ValueError, EOFError):
            return np.asarray(np.load(get_projection_path(directory, layers)), np.float32)
    return None


def create_projection(
    checkpoint: Checkpoint, layers: Layers, tokenizer: Tokenizer, network: Network
) -> Float32Array:
    """Fit the projection of `layers`, (layer count x token width, token width), and save it."""
    preprocessor = Preprocessor.for_passages(tokenizer, checkpoint, "", checkpoint.passage_length)
    texts = list(map(preprocessor.tokenize_text, generate_sample_texts(tokenizer)))
    outputs = network.run_batch(
        [text.network_input for text in texts], list_token_outputs(checkpoint, layers)
    )
    tokens = [
        text.build_embedding(output, checkpoint.dense_width, checkpoint.token_width).tokens
        for text, output in zip(texts, outputs, strict=True)
    ]
    projection = fit_projection(np.concatenate(tokens), checkpoint.token_width).astype(np.float16)
    np.save(content := io.BytesIO(), projection)
    with suppress(OSError):  # The export may be read-only.
        write_atomically(get_projection_path(checkpoint.export, layers), content.getvalue())
    return projection.astype(np.float32)
