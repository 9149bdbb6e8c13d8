"""Describe a checkpoint, export it to ONNX, and keep the graphs that agree with the original."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from sentence_transformers import MultiVectorEncoder
from sentence_transformers.multi_vector_encoder.modules import MultiVectorMask
from tokenizers import Tokenizer

from qdrant_lir.arrays import Float32Array
from qdrant_lir.encoding.checkpoint import Checkpoint, Expansion
from qdrant_lir.encoding.files import compute_digest
from qdrant_lir.encoding.network import INPUTS, OUTPUTS, NetworkInput, NetworkOutput, OnnxNetwork
from qdrant_lir.encoding.probes import MIN_AGREEMENT, measure_agreement, tokenize_probes
from qdrant_lir.encoding.scripts import list_covered_scripts
from qdrant_lir.encoding.sources import Source
from qdrant_lir.encoding.torch import rewriting
from qdrant_lir.encoding.torch.loading import load_embedding_model, suppress_library_logs
from qdrant_lir.encoding.torch.network import ForwardModule, TorchNetwork, list_output_names
from qdrant_lir.encoding.torch.parity import find_unsupported_feature
from qdrant_lir.errors import get_first_line
from qdrant_lir.filesystem.cache import apply_umask, compute_fingerprint

log = logging.getLogger(__name__)

# Indexes store a hash of this text's token ids, so it must not change.
TOKENIZATION_TEXT = "Do Café prices rise in 東京, or Don't they?"


def export_checkpoint(
    name: str, source: Source, directory: Path, stamp: str, *, trust: bool
) -> Checkpoint:
    """Write the tokenizer and the graphs of `source` to `directory`, and return its description."""
    log.info("Exporting %s to ONNX. This happens once, and takes about a minute.", name)
    model = load_embedding_model(source, trust=trust)
    tokenizer = _parse_tokenizer(model.tokenizer.backend_tokenizer.to_str())
    tokenizer.save(str(directory / "tokenizer.json"), pretty=False)

    probes = tokenize_probes(tokenizer, model.max_seq_length)
    reference = TorchNetwork(model, "cpu")
    expected, inner_layer_count = (
        reference.run_batch(probes),
        reference.count_inner_layers(probes[0]),
    )
    transformer, prompts = model[0], model.prompts
    default_prompt = prompts.get(model.default_prompt_name, "")
    passage_prompts = (prompts.get(key) for key in ("document", "passage", "corpus"))
    is_colbert, skiplist = isinstance(model, MultiVectorEncoder), _get_skiplist(model, "document")
    query_length = transformer.query_length or model.max_seq_length
    passage_length = transformer.document_length or model.max_seq_length
    # sentence-transformers truncates a dense model's pooled vector, but not its tokens.
    dense_width = len(expected[0].dense[: model.truncate_dim])
    ids = tokenizer.encode(TOKENIZATION_TEXT, add_special_tokens=False).ids
    variant = {
        "truncate_dim": dense_width if dense_width < len(expected[0].dense) else None,
        "tokens": None if _tokenize_with_file(source.directory) in (None, ids) else ids,
    }
    checkpoint = Checkpoint(
        kind="colbert" if is_colbert else "dense",
        digest=compute_digest(source.directory),
        source=source.directory,
        export=directory,
        precisions=[],
        dense_width=dense_width,
        token_width=dense_width if is_colbert else expected[0].layers[-1].shape[-1],
        max_length=max(model.max_seq_length, query_length, passage_length),
        query_length=query_length,
        passage_length=passage_length,
        query_prompt=prompts.get("query") or default_prompt,
        passage_prompt=next(filter(None, passage_prompts), default_prompt),
        pools_prompt=all(getattr(module, "include_prompt", True) for module in model),
        expansion=_get_expansion(model),
        query_skiplist=_get_skiplist(model, "query"),
        passage_skiplist=skiplist,
        unknown_token=model.tokenizer.unk_token_id,
        scripts=list_covered_scripts(tokenizer),
        stamp=stamp,
        layers=inner_layer_count or 1,
        first_layer=0 if inner_layer_count else 1,
        tokenization=compute_fingerprint(ids, sorted(skiplist)),
        variant=" ".join(f"{key}={value}" for key, value in variant.items() if value),
        provisional=not stamp and not source.hub_name,
    )
    with suppress_library_logs():  # This precedes the export, which modifies `model`.
        unsupported = find_unsupported_feature(model, checkpoint, tokenizer)
    precisions = _export_graphs(model, directory, probes, expected, inner_layer_count)
    return checkpoint.model_copy(update={"precisions": precisions, "unsupported": unsupported})


def export_vocabulary(embeddings: Float32Array, graph_path: Path) -> None:
    """Write an int8 graph of each word's maximum logit. `embeddings` is (word count, width)."""
    word_count, width = embeddings.shape
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        vocabulary (float[tokens, {width}] states) => (float[{word_count}] best) {{
            logits = MatMul(states, embeddings)
            best = ReduceMax <axes = [0], keepdims = 0> (logits)
        }}""")
    graph.graph.initializer.append(onnx.numpy_helper.from_array(embeddings.T, "embeddings"))
    temporary_path = graph_path.with_suffix(".draft")
    data_path = Path(f"{temporary_path}.data")
    data_path.unlink(missing_ok=True)  # ONNX appends to an existing data file.
    with suppress_library_logs():
        _quantize_graph(graph, temporary_path)
    if data_path.exists():
        apply_umask(data_path)
    temporary_path.replace(graph_path)


def _tokenize_with_file(directory: Path) -> list[int] | None:
    """Return the ids of TOKENIZATION_TEXT by tokenizer.json, which `do_lower_case` can override."""
    if not (path := directory / "tokenizer.json").is_file():
        return None
    tokenizer = _parse_tokenizer(path.read_text(encoding="utf-8"))
    return list(tokenizer.encode(TOKENIZATION_TEXT, add_special_tokens=False).ids)


def _parse_tokenizer(serialized: str) -> Tokenizer:
    tokenizer = Tokenizer.from_str(serialized)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _get_expansion(model: Any) -> Expansion | None:
    if not (config := model[0].query_expansion):
        return None
    token = config["token"] or model.tokenizer.mask_token or model.tokenizer.eos_token
    return Expansion(
        token=model.tokenizer.convert_tokens_to_ids(token),
        length=config["length"],
        attended=config["attend"],
    )


def _get_skiplist(model: Any, task: str) -> list[int]:
    vocabulary = model.tokenizer.get_vocab()
    masks = [m for m in model if isinstance(m, MultiVectorMask) and task in m.skiplist_tasks]
    return [
        vocabulary[word] for mask in masks for word in mask.skiplist_words if word in vocabulary
    ]


def _export_graphs(
    model: Any,
    directory: Path,
    probes: Sequence[NetworkInput],
    expected: Sequence[NetworkOutput],
    inner_layer_count: int,
) -> list[str]:
    """Write a graph for each precision, and return the precisions that match `expected`."""
    float32_path, int8_path = directory / "float32.onnx", directory / "int8.onnx"

    def measure_graph(graph_path: Path) -> float:
        return measure_agreement(OnnxNetwork(graph_path).run_batch(probes), expected)

    def write_float32() -> None:
        rewriting.rewrite_network(
            model[0].model, lambda: [TorchNetwork(model, "cpu").run_batch([p]) for p in probes]
        )
        _trace_graph(model, probes[0], float32_path, inner_layer_count)

    def write_int8() -> None:
        _quantize_graph(onnx.load(float32_path), int8_path)
        if measure_graph(int8_path) < MIN_AGREEMENT["int8"]:
            # Per-token scales in every layer are slower, and so are the fallback.
            for file in directory.glob("*.onnx*"):  # ONNX appends to an existing data file.
                file.unlink()
            rewriting.scale_all_layers(model[0].model)
            _trace_graph(model, probes[0], float32_path, inner_layer_count)
            _quantize_graph(onnx.load(float32_path), int8_path)

    precisions: list[str] = []
    for precision, write_graph in {"float32": write_float32, "int8": write_int8}.items():
        try:
            with suppress_library_logs(), warnings.catch_warnings(action="ignore"):
                write_graph()
            cosine = measure_graph(directory / f"{precision}.onnx")
        except Exception as error:  # The exporter raises many types, and torch can run the model.
            log.info("The %s export of this model failed (%s).", precision, get_first_line(error))
            break
        if not cosine >= MIN_AGREEMENT[precision]:
            log.info("The %s export is inaccurate (cosine %.4f), and unused.", precision, cosine)
            break
        precisions.append(precision)
    return precisions


def _trace_graph(model: Any, probe: NetworkInput, graph_path: Path, inner_layer_count: int) -> None:
    torch.onnx.export(
        ForwardModule(model).eval(),
        tuple(torch.from_numpy(getattr(probe, name)).unsqueeze(0) for name in INPUTS),
        graph_path,
        input_names=INPUTS,
        output_names=list_output_names(len(OUTPUTS) + inner_layer_count),
        dynamic_shapes=[{1: torch.export.Dim.DYNAMIC}] * len(INPUTS),
        opset_version=rewriting.OPSET,
        verbose=False,
    )


def _quantize_graph(graph: onnx.ModelProto, output_path: Path) -> None:
    del graph.graph.value_info[:]  # The quantizer infers shapes again, and fails on these.
    quantize_dynamic(
        graph,
        output_path,
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        # Seven-bit weights cannot saturate on CPUs without VNNI, so one graph suits every CPU.
        reduce_range=True,
        use_external_data_format=True,
    )
