"""The torch runtime: for GPUs, for networks that cannot be exported, and for tracing."""

from collections.abc import Iterator, Sequence
from threading import Lock
from typing import Any

import torch
from sentence_transformers import MultiVectorEncoder
from sentence_transformers.base.modules import Normalize
from sentence_transformers.multi_vector_encoder.modules import BaseTokenPooling, MultiVectorMask
from torch.nn.utils.rnn import pad_sequence

from qdrant_lir.encoding.network import (
    INPUTS,
    OUTPUTS,
    NetworkInput,
    NetworkOutput,
    format_layer_output,
)
from qdrant_lir.encoding.probes import MIN_AGREEMENT, measure_agreement
from qdrant_lir.errors import ModelError, get_first_line

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 4096, 16_384  # in one forward pass, including padding


def is_cuda_available() -> bool:
    return torch.cuda.is_available()


def list_output_names(output_count: int) -> list[str]:
    """Return the names of the `output_count` outputs of `ForwardModule`."""
    return [*OUTPUTS, *map(format_layer_output, range(output_count - len(OUTPUTS)))]


class ForwardModule(torch.nn.Module):
    """The checkpoint's modules, from token ids to OUTPUTS and then each inner layer from 0."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.is_colbert = isinstance(model, MultiVectorEncoder)
        # `Encoder` masks and normalises ColBERT's tokens.
        excluded = (MultiVectorMask, BaseTokenPooling, Normalize) if self.is_colbert else ()
        self.transformer, *head = (module for module in model if not isinstance(module, excluded))
        self.head = torch.nn.Sequential(*head)
        self.transformer.model.config.output_hidden_states = not self.is_colbert

    def forward(
        self, ids: torch.Tensor, attended: torch.Tensor, pooled: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        states = self.transformer({"input_ids": ids, "attention_mask": attended})
        hidden = states["token_embeddings"]
        features = self.head({"token_embeddings": hidden, "attention_mask": pooled})
        tokens = features["token_embeddings"]
        if self.is_colbert:
            unit_tokens = torch.nn.functional.normalize(tokens, dim=-1)
            return hidden, tokens, (unit_tokens * pooled.unsqueeze(-1)).sum(dim=1)
        inner_layers = states.get("all_layer_embeddings", ())[:-1]
        if any(layer.shape[-1] != tokens.shape[-1] for layer in inner_layers):
            inner_layers = ()
        # `hidden` and `tokens` can be one tensor, and a graph needs one for each output name.
        return hidden, tokens.clone(), features["sentence_embedding"], *inner_layers


class TorchNetwork:
    """Runs padded batches of texts of similar length."""

    def __init__(self, model: Any, device: str) -> None:
        try:
            self._module = ForwardModule(model).to(device).eval()
        except (AssertionError, RuntimeError) as error:
            raise ModelError(
                f'Device "{device}" cannot be used ({get_first_line(error)}). Try --device cpu.'
            ) from error
        self._device, self._lock = device, Lock()
        self.is_half_precision = False
        self.batch_size = 8 if device == "cpu" else 128
        self.max_batch_tokens = CPU_BATCH_TOKENS if device == "cpu" else GPU_BATCH_TOKENS

    def run_batch(
        self, batch: Sequence[NetworkInput], token_outputs: Sequence[str] = ("tokens",)
    ) -> list[NetworkOutput]:
        order = sorted(range(len(batch)), key=lambda position: -len(batch[position].ids))
        outputs = self._run_sorted([batch[position] for position in order], token_outputs)
        outputs_by_position = dict(zip(order, outputs, strict=True))
        return [outputs_by_position[position] for position in range(len(batch))]

    def try_half_precision(self, probes: Sequence[NetworkInput]) -> None:
        """Switch to float16, unless its outputs for `probes` differ from those of float32."""
        expected, self.is_half_precision = self.run_batch(probes), True
        agreement = measure_agreement(self.run_batch(probes), expected)
        self.is_half_precision = agreement >= MIN_AGREEMENT["float16"]

    def count_inner_layers(self, probe: NetworkInput) -> int:
        """Return the number of inner layers that the network outputs, including layer 0."""
        return len(self._run_padded([probe])) - len(OUTPUTS)

    def _run_sorted(
        self, texts: Sequence[NetworkInput], token_outputs: Sequence[str]
    ) -> Iterator[NetworkOutput]:
        """Run `texts`, which are longest first. Halve `max_batch_tokens` when out of memory."""
        start = 0
        while start < len(texts):
            length = len(texts[start].ids)
            batch = texts[start : start + max(1, self.max_batch_tokens // length)]
            try:
                tensors = self._run_padded(batch)
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise ModelError(
                        f'Device "{self._device}" ran out of memory on one text of {length} '
                        "tokens. Lower passage_length, or use --device cpu."
                    ) from error
                self.max_batch_tokens = len(batch) * length // 2
                continue
            dense, *per_token = (
                tensors[name].cpu().float().numpy() for name in ("dense", "hidden", *token_outputs)
            )
            for row, text in enumerate(batch):
                hidden, *layers = (array[row, : len(text.ids)] for array in per_token)
                yield NetworkOutput(dense[row], hidden, layers)
            start += len(batch)

    def _run_padded(self, batch: Sequence[NetworkInput]) -> dict[str, torch.Tensor]:
        columns = ([torch.from_numpy(getattr(text, name)) for text in batch] for name in INPUTS)
        inputs = [pad_sequence(column, batch_first=True).to(self._device) for column in columns]
        precision = torch.autocast(inputs[0].device.type, torch.float16, self.is_half_precision)
        with self._lock, torch.inference_mode(), precision:
            outputs = self._module(*inputs)
        return dict(zip(list_output_names(len(outputs)), outputs, strict=True))
