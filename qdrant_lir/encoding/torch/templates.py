"""Generate the templates that the package ships.

python -m qdrant_lir.encoding.torch.templates [HUB_NAME[@COMMIT]]...

Without arguments, each existing template is generated again at its commit.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np
import onnx
from numpy.typing import NDArray
from tokenizers import Tokenizer

from qdrant_lir.arrays import Float32Array
from qdrant_lir.encoding import templates, weights
from qdrant_lir.encoding.checkpoint import Checkpoint
from qdrant_lir.encoding.files import list_checkpoint_files
from qdrant_lir.encoding.layers import get_default_layers
from qdrant_lir.encoding.network import OnnxNetwork
from qdrant_lir.encoding.probes import tokenize_probes
from qdrant_lir.encoding.projections import create_projection
from qdrant_lir.encoding.sources import Source, find_source
from qdrant_lir.encoding.torch.export import export_checkpoint
from qdrant_lir.encoding.torch.loading import load_embedding_model
from qdrant_lir.encoding.torch.network import TorchNetwork
from qdrant_lir.encoding.weights import TensorSpec

PAGE_BYTES = 4096  # ONNX Runtime can memory-map a tensor whose offset is a multiple of this.
MIN_EXTERNAL_BYTES, MAX_INLINE_BYTES = 512, 16_384


def generate_template(name: str, revision: str | None, output_directory: Path) -> None:
    """Export hub model `name` with torch, and write its template to `output_directory`."""
    source = find_source(name, revision)
    with tempfile.TemporaryDirectory() as export_directory:
        checkpoint = export_checkpoint(name, source, Path(export_directory), "", trust=False)
        write_template(checkpoint.model_copy(update={"hub_name": name}), output_directory)


def write_template(checkpoint: Checkpoint, output_directory: Path) -> None:
    """Write the template of a torch export to `output_directory`, replacing its content."""
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir(parents=True)
    source, export = checkpoint.source, checkpoint.export
    tokenizer = Tokenizer.from_file(str(export / "tokenizer.json"))
    original, modified = (json.loads((d / "tokenizer.json").read_bytes()) for d in (source, export))
    portable = {"source": Path(source.name), "export": Path(), "provisional": False}
    template = templates.Template(
        checkpoint=checkpoint.model_copy(update=portable),
        files=[file.relative_to(source).as_posix() for file in list_checkpoint_files(source)],
        tokenizer_patch=compute_patch(original, modified),
        tensors=_write_graphs(checkpoint, output_directory),
    )
    if templates.apply_patch(original, template.tokenizer_patch) != modified:
        raise ValueError("A patch cannot express the changes to tokenizer.json.")
    (output_directory / templates.TEMPLATE_FILE).write_text(template.model_dump_json() + "\n")

    reference = TorchNetwork(load_embedding_model(Source(source), trust=False), "cpu")
    expected = reference.run_batch(tokenize_probes(tokenizer, checkpoint.max_length))
    np.savez(
        output_directory / templates.PROBES_FILE,
        dense=np.array([output.dense for output in expected], dtype=np.float16),
        tokens=np.concatenate([output.layers[0] for output in expected], dtype=np.float16),
    )
    create_projection(
        checkpoint.model_copy(update={"export": output_directory}),
        get_default_layers(checkpoint),
        tokenizer,
        OnnxNetwork(export / "float32.onnx"),
    )


def compute_patch(original: Any, modified: Any) -> Any:
    """Return the patch that `templates.apply_patch` turns `original` into `modified` with."""
    if not (isinstance(original, dict) and isinstance(modified, dict)):
        return modified
    if (
        original.get("type") not in (None, modified.get("type"))
        or original.keys() - modified.keys()
    ):
        return modified
    changed = (key for key in modified if key not in original or original[key] != modified[key])
    return {key: compute_patch(original.get(key), modified[key]) for key in changed}


def _write_graphs(checkpoint: Checkpoint, output_directory: Path) -> list[tuple[int, TensorSpec]]:
    """Write each graph with its weights as references to WEIGHTS_FILE, and return its layout."""
    tensors = weights.read_safetensors(checkpoint.source / weights.CHECKPOINT_FILE)
    specs_by_hash = {
        _hash_array(weights.compute_tensor(spec, tensors)): spec for spec in _list_specs(tensors)
    }
    offsets: dict[TensorSpec, int] = {}
    file_size = 0
    for precision in checkpoint.precisions:
        model = onnx.load(checkpoint.export / f"{precision}.onnx")
        _strip_metadata(model)
        for initializer in model.graph.initializer:
            array = onnx.numpy_helper.to_array(initializer)
            spec = specs_by_hash.get(_hash_array(array))
            if not spec and array.nbytes > MAX_INLINE_BYTES:
                raise ValueError(f"No tensor of the checkpoint gives {initializer.name}.")
            if spec and array.nbytes >= MIN_EXTERNAL_BYTES:
                if spec not in offsets:
                    offsets[spec] = file_size
                    file_size += -(-array.nbytes // PAGE_BYTES) * PAGE_BYTES
                initializer.CopyFrom(onnx.numpy_helper.from_array(array, initializer.name))
                onnx.external_data_helper.set_external_data(
                    initializer, weights.WEIGHTS_FILE, offsets[spec], array.nbytes
                )
                initializer.ClearField("raw_data")
        (output_directory / f"{precision}.onnx").write_bytes(model.SerializeToString())
    return [(offset, spec) for spec, offset in offsets.items()]


def _list_specs(tensors: dict[str, Float32Array]) -> Iterator[TensorSpec]:
    """Yield each way in which the exporter and the quantizer may have transformed a tensor."""
    for (key, tensor), part_count in product(sorted(tensors.items()), (3, 2, 1)):
        is_embedding_table = "embeddings" in key
        if len(tensor) % part_count or (is_embedding_table and part_count > 1):
            continue
        for part in range(part_count):
            yield TensorSpec(key, part, part_count, False, "float32")
            if tensor.ndim == 2 and not is_embedding_table:
                for encoding in get_args(weights.Encoding.__value__):
                    yield TensorSpec(key, part, part_count, True, encoding)


def _hash_array(array: NDArray[Any]) -> tuple[tuple[int, ...], bytes]:
    return array.shape, hashlib.sha256(array.tobytes()).digest()


def _strip_metadata(model: onnx.ModelProto) -> None:
    """Remove the exporter's stack traces, which are most of a graph and contain local paths."""
    graph = model.graph
    values = (*graph.input, *graph.output, *graph.value_info, *graph.initializer)
    messages: list[Any] = [model, graph, *graph.node, *values]
    for message in messages:
        message.ClearField("metadata_props")
        message.ClearField("doc_string")


def main() -> None:
    paths = sorted(templates.TEMPLATES_DIRECTORY.glob(f"*/{templates.TEMPLATE_FILE}"))
    existing = (templates.Template.model_validate_json(p.read_bytes()).checkpoint for p in paths)
    for argument in sys.argv[1:] or [f"{model.hub_name}@{model.revision}" for model in existing]:
        name, _, revision = argument.partition("@")
        generate_template(name, revision or None, templates.get_template_directory(name))
        print(f"Wrote the template of {name}.")


if __name__ == "__main__":
    main()
