"""Write a model as a self-contained directory that needs no network, no cache and no torch."""

import shutil
from pathlib import Path

import numpy as np

from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.encoding.exports import finish_export, is_prepared_directory
from qdrant_lir.encoding.layers import get_default_layers
from qdrant_lir.encoding.projections import get_projection_path
from qdrant_lir.errors import ModelError, UsageError
from qdrant_lir.settings import EncoderSettings


def prepare_model(settings: EncoderSettings, output_directory: Path) -> None:
    """Write the model of `settings` to `output_directory`, replacing only a prepared model."""
    output_directory = output_directory.expanduser().resolve()
    existing_files = list(output_directory.iterdir()) if output_directory.exists() else []
    if existing_files and not is_prepared_directory(output_directory):
        raise UsageError(f"--output {output_directory} is not empty. Name a new directory.")
    encoder = Encoder(settings)
    checkpoint = encoder.checkpoint
    if not checkpoint.precisions:
        raise ModelError(f"The model {settings.model} cannot be exported, and runs only on torch.")
    if checkpoint.export == output_directory:
        raise UsageError("--model and --output are the same directory. Name a new directory.")
    layer_sets = {get_default_layers(checkpoint), encoder.token_layers}
    projections = {layers: encoder.load_projection(layers) for layers in layer_sets}

    output_directory.mkdir(parents=True, exist_ok=True)
    for file in filter(_is_model_file, existing_files):
        file.unlink()
    written_files = [
        Path(shutil.copyfile(file, output_directory / file.name))
        for file in filter(_is_model_file, checkpoint.export.iterdir())
    ]
    for layers, projection in projections.items():
        written_files.append(path := get_projection_path(output_directory, layers))
        np.save(path, projection.astype(np.float16))
    finish_export(output_directory, checkpoint, written_files)


def _is_model_file(path: Path) -> bool:
    """Return whether `path` is a tokenizer, graph, weights or projection file of an export."""
    patterns = ("tokenizer.json", "*.onnx", "*.data", "weights.bin", "projection-*.npy")
    return any(map(path.match, patterns))
