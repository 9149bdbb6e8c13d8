"""Encode a text into a dense vector and token embeddings, in one forward pass."""

import copy
import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from threading import RLock
from typing import Any, Self

from tokenizers import Tokenizer

from qdrant_lir.arrays import Float32Array
from qdrant_lir.encoding import projections, reference
from qdrant_lir.encoding.checkpoint import Checkpoint
from qdrant_lir.encoding.exports import load_checkpoint
from qdrant_lir.encoding.layers import (
    Layers,
    format_layer_settings,
    get_default_layers,
    get_requested_layers,
    select_layers,
)
from qdrant_lir.encoding.network import Network, OnnxNetwork
from qdrant_lir.encoding.probes import tokenize_probes
from qdrant_lir.encoding.protocol import EncoderRecord
from qdrant_lir.encoding.sources import find_local_directory
from qdrant_lir.encoding.standalone import project_passage_tokens, project_query_tokens
from qdrant_lir.encoding.tokens import Embedding, Preprocessor
from qdrant_lir.errors import ModelError, UsageError
from qdrant_lir.extras import format_install_command, has_extra, require_extra
from qdrant_lir.records import replace_surrogates
from qdrant_lir.settings import EncoderSettings, validate_settings
from qdrant_lir.settings.sections import PRESETS, Precision, Preset

log = logging.getLogger(__name__)

ARTICLE_PASSAGE_LENGTH = 512
MAX_DEFAULT_PASSAGE_LENGTH = 512  # tokens; the cost of attention is quadratic in the length


class Encoder:
    """An embedding model with its prompts, lengths and token layers. It is thread-safe.

    `Encoder.load` and `Index.encoder` give tokens that are ready for MaxSim. The constructor is for
    an index: its tokens are the concatenated layers, which the index's codec projects.
    """

    def __init__(self, settings: EncoderSettings, built: EncoderRecord | None = None) -> None:
        if settings.device not in ("auto", "cpu"):
            require_extra("torch", f'Device "{settings.device}"')
        self.checkpoint = checkpoint = load_checkpoint(
            settings.model, built.revision if built else None, trust=settings.trust_remote_code
        )
        if checkpoint.unsupported and not built:
            raise ModelError(
                f"The model {settings.model} {checkpoint.unsupported}. qdrant-lir does not, so its "
                "ranking would differ from that of sentence-transformers. Choose another model."
            )
        self.tokenizer = Tokenizer.from_file(str(checkpoint.export / "tokenizer.json"))
        self._networks: dict[tuple[str, str], Network] = {}  # by device and precision
        self._load_lock = RLock()
        self._is_prepared = checkpoint.export == find_local_directory(settings.model)
        self._apply_settings(settings, built)

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        *,
        preset: Preset | None = None,
        query_prompt: str | None = None,
        passage_prompt: str | None = None,
        query_length: int | None = None,
        passage_length: int | None = None,
        token_layers: Sequence[int] | None = None,
        precision: Precision | None = None,
        device: str | None = None,
        trust_remote_code: bool = False,
    ) -> Self:
        """Load a hub model, a model directory or a preset, for a collection of your own.

        Each keyword is the setting of that name. Environment variables and settings files are
        not read, so the vectors depend on the arguments alone.
        """
        arguments = {
            "model": None if model is None else str(model),
            "preset": preset,
            "query_prompt": query_prompt,
            "passage_prompt": passage_prompt,
            "query_length": query_length,
            "passage_length": passage_length,
            "token_layers": token_layers,
            "precision": precision,
            "device": device,
            "trust_remote_code": trust_remote_code,
        }
        given = {name: value for name, value in arguments.items() if value is not None}
        values = PRESETS.get(preset or "", {}) | given
        return cls(validate_settings(EncoderSettings, values, "the arguments")).to_standalone()

    def encode_queries(self, texts: Sequence[str]) -> list[Embedding]:
        """Return the embedding of each query, truncated to `query_length` tokens."""
        preprocessor = Preprocessor.for_queries(
            self.tokenizer, self.checkpoint, self.query_prompt, self.query_length
        )
        # Importing torch takes longer than a thousand queries take on the CPU.
        device = "cpu" if self._settings.device == "auto" else self._settings.device
        embeddings = self._encode_texts(texts, preprocessor, self.get_network(device))
        return self._project_tokens(embeddings, project_query_tokens)

    def encode_passages(self, texts: Sequence[str]) -> list[Embedding]:
        """Return the embedding of each passage, truncated to `passage_length` tokens."""
        preprocessor = Preprocessor.for_passages(
            self.tokenizer, self.checkpoint, self.passage_prompt, self.passage_length
        )
        embeddings = self._encode_texts(
            texts, preprocessor, self.get_network(self._settings.device)
        )
        return self._project_tokens(embeddings, project_passage_tokens)

    @property
    def resolved_settings(self) -> dict[str, Any]:
        """The settings whose defaults come from the checkpoint."""
        names = ("query_prompt", "passage_prompt", "query_length", "passage_length")
        values = {name: getattr(self, name) for name in names}
        if self._output_projection is not None:
            # No index has this setting, so an index calls `adapt_to_index`.
            values["is_standalone"] = True
        return values | format_layer_settings(self.token_layers)

    @property
    def batch_size(self) -> int:
        return self.get_network(self._settings.device).batch_size

    def adapt_to_index(self, built: EncoderRecord) -> Self:
        """Return an encoder that shares this one's networks, with the settings of `built`."""
        encoder, update = copy.copy(self), {"precision": built.settings.precision}
        encoder._apply_settings(self._settings.model_copy(update=update), built)
        return encoder

    def to_standalone(self) -> Self:
        """Return an encoder that shares this one's networks, and projects inner layers' tokens.

        Unprojected, they have a common direction that dominates every cosine.
        """
        encoder = copy.copy(self)
        if self.token_layers != (self.checkpoint.layers,):
            encoder._output_projection = self.load_projection(self.token_layers)
        return encoder

    def load_projection(self, layers: Layers) -> Float32Array:
        """Return the matrix for `layers`, of shape (layer count x token width, token width)."""
        with self._load_lock:
            projection = projections.read_projection(self.checkpoint, layers)
            if projection is None:
                network = self.get_network("cpu", "int8")
                projection = projections.create_projection(
                    self.checkpoint, layers, self.tokenizer, network
                )
            return projection

    def load_reference(self) -> Any:
        """Load a new instance of the model with sentence-transformers."""
        name, trust = self._settings.model, self._settings.trust_remote_code
        return reference.load_reference(self.checkpoint, name, trust=trust)

    def get_network(self, device: str, precision: str | None = None) -> Network:
        """Return the network for `device`, loading it on first use."""
        with self._load_lock:
            if device == "auto":
                # A prepared directory must work offline, and lacks the checkpoint that torch loads.
                device = "cpu" if self._is_prepared else _detect_device()
            if (key := (device, precision or self._settings.precision)) not in self._networks:
                self._networks[key] = self._load_network(*key)
            return self._networks[key]

    def _load_network(self, device: str, precision: str) -> Network:
        if device == "cpu" and (available := self.checkpoint.precisions):
            graph_name = precision if precision in available else "float32"
            return OnnxNetwork(self.checkpoint.export / f"{graph_name}.onnx")
        model = self.load_reference()
        from qdrant_lir.encoding.torch.network import TorchNetwork

        network = TorchNetwork(model, device)
        if device != "cpu" and precision != "float32":
            network.try_half_precision(tokenize_probes(self.tokenizer, self.checkpoint.max_length))
        return network

    def _apply_settings(self, settings: EncoderSettings, built: EncoderRecord | None) -> None:
        checkpoint, self._settings = self.checkpoint, settings
        self._output_projection: Float32Array | None = None
        if built:
            stored = built.settings
            self.query_prompt = stored.query_prompt or ""
            self.passage_prompt = stored.passage_prompt or ""
            self.query_length = stored.query_length or checkpoint.query_length
            self.passage_length = stored.passage_length or checkpoint.passage_length
            # Format 1 records no layer, and uses the last.
            self.token_layers = get_requested_layers(stored) or (checkpoint.layers,)
        else:
            self.query_prompt = _resolve_prompt(
                checkpoint, checkpoint.query_prompt, settings.query_prompt
            )
            self.passage_prompt = _resolve_prompt(
                checkpoint, checkpoint.passage_prompt, settings.passage_prompt
            )
            self.query_length, self.passage_length = _resolve_lengths(checkpoint, settings)
            self.token_layers = select_layers(checkpoint, settings, get_default_layers(checkpoint))
        self.widths = (built or checkpoint).dense_width, (built or checkpoint).token_width
        self.token_budget = self.passage_length - len(self.tokenizer.encode(self.passage_prompt))
        if self.token_budget < 4:
            raise UsageError(
                f"passage_prompt uses nearly all of passage_length = {self.passage_length} tokens. "
                "Raise passage_length."
            )

    def _encode_texts(
        self, texts: Sequence[str], preprocessor: Preprocessor, network: Network
    ) -> list[Embedding]:
        if isinstance(texts, str):
            raise UsageError("texts must be a list of strings, not one string.")
        tokenized_texts = [preprocessor.tokenize_text(replace_surrogates(text)) for text in texts]
        outputs = network.run_batch(
            [text.network_input for text in tokenized_texts],
            projections.list_token_outputs(self.checkpoint, self.token_layers),
        )
        return [
            text.build_embedding(output, *self.widths)
            for text, output in zip(tokenized_texts, outputs, strict=True)
        ]

    def _project_tokens(
        self, embeddings: list[Embedding], project: Callable[..., Float32Array]
    ) -> list[Embedding]:
        if (projection := self._output_projection) is None:
            return embeddings
        return [replace(each, tokens=project(each.tokens, projection)) for each in embeddings]


def _resolve_prompt(checkpoint: Checkpoint, default: str, given: str | None) -> str:
    """Return the prompt to use. ColBERT's `default` is its marker, which precedes `given`."""
    if given is None:
        return default
    return default + given.removeprefix(default) if checkpoint.kind == "colbert" else given


def _resolve_lengths(checkpoint: Checkpoint, settings: EncoderSettings) -> tuple[int, int]:
    """Return the maximum token counts of a query and of a passage."""
    query_length = checkpoint.query_length
    passage_length = min(checkpoint.passage_length, MAX_DEFAULT_PASSAGE_LENGTH)
    if settings.preset == "article" and checkpoint.kind == "colbert":
        query_length = checkpoint.expansion.length if checkpoint.expansion else query_length
        passage_length = min(ARTICLE_PASSAGE_LENGTH, checkpoint.max_length)
    lengths = settings.query_length or query_length, settings.passage_length or passage_length
    if max(lengths) > checkpoint.max_length:
        raise UsageError(
            f"{settings.model} reads at most {checkpoint.max_length} tokens. "
            "Lower query_length and passage_length to that."
        )
    return lengths


@cache
def _detect_device() -> str:
    """Return "cuda" if torch can use a GPU, and else "cpu". The cache limits the log to once."""
    if not shutil.which("nvidia-smi"):
        return "cpu"
    if not has_extra("torch"):
        log.info("Encoding on the CPU. To use the GPU, run: %s", format_install_command("torch"))
        return "cpu"
    from qdrant_lir.encoding.torch.network import is_cuda_available

    if is_cuda_available():
        return "cuda"
    log.info("Encoding on the CPU, because the installed build of torch cannot use the GPU.")
    return "cpu"
