"""Rewrite a network into an equivalent one that exports to a faster, more precise ONNX graph."""

from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

OPSET = 23  # the first with operators for attention and rotary embeddings
FUSED_ATTENTION = "onnx_fused"
# Dynamic int8 uses one scale for a whole text. If one token's input to a layer is this many times
# the median, too few quantisation levels remain for the other tokens.
OUTLIER_RATIO = 6
# With the usual bias of minus infinity, softmax gives subnormal weights outside a local layer's
# window, which triple the time of attention on Intel CPUs. This one is as exact in float32.
MASK_BIAS = -60.0


def rewrite_network(network: Any, run_probes: Callable[[], object]) -> None:
    outlier_layers = _find_outlier_layers(network, run_probes)
    for name in outlier_layers:
        layer = network.get_submodule(name)
        layer.__class__ = _RowScaledLinear
    AttentionInterface.register(FUSED_ATTENTION, _run_attention)
    AttentionMaskInterface.register(FUSED_ATTENTION, eager_mask)
    network.set_attn_implementation("eager")
    network.set_attn_implementation(FUSED_ATTENTION)  # Older architectures ignore this.
    for module in list(network.modules()):
        if type(module).__name__ == "ModernBertAttention":
            module.Wq, module.Wk, module.Wv = _split_linear(module.Wqkv, 3)
            module.forward = MethodType(_run_modernbert_attention, module)
        elif type(module).__name__ == "ModernBertMLP":
            module.Wi, module.Wgate = _split_linear(module.Wi, 2)
            module.forward = MethodType(_run_modernbert_mlp, module)


def scale_all_layers(network: Module) -> None:
    for layer in network.modules():
        if type(layer) is Linear:
            layer.__class__ = _RowScaledLinear


def _find_outlier_layers(network: Module, run_probes: Callable[[], object]) -> set[str]:
    outlier_layers: set[str] = set()

    def make_hook(name: str) -> Callable[[Module, tuple[Tensor]], None]:
        def record_outliers(_: Module, inputs: tuple[Tensor]) -> None:
            magnitudes = inputs[0].abs().amax(dim=-1)
            if magnitudes.max() > OUTLIER_RATIO * magnitudes.median():
                outlier_layers.add(name)

        return record_outliers

    layers = [(name, layer) for name, layer in network.named_modules() if type(layer) is Linear]
    hooks = [layer.register_forward_pre_hook(make_hook(name)) for name, layer in layers]
    run_probes()
    for hook in hooks:
        hook.remove()
    return outlier_layers


class _RowScaledLinear(Linear):
    """A linear layer that scales each token's input to [-1, 1], and undoes that on the output."""

    def forward(self, input: Tensor) -> Tensor:
        maximum, minimum = input.amax(dim=-1, keepdim=True), input.amin(dim=-1, keepdim=True)
        scale = torch.maximum(maximum, -minimum).clamp(min=0.2)
        product = torch.nn.functional.linear(input * scale.reciprocal(), self.weight) * scale
        return product if self.bias is None else product + self.bias


def _split_linear(layer: Linear, part_count: int) -> list[Linear]:
    """Split `layer` into `part_count` layers, which is cheaper than slicing its output."""
    parts = []
    for part, weight in enumerate(layer.weight.detach().chunk(part_count)):
        part_layer = type(layer)(layer.in_features, len(weight), bias=layer.bias is not None)
        part_layer.weight.data = weight.clone()
        if layer.bias is not None:
            part_layer.bias.data = layer.bias.detach().chunk(part_count)[part].clone()
        parts.append(part_layer)
    return parts


def _apply_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, head_width: int, scale: float
) -> Tensor:
    """Apply ONNX attention to tensors of shape (1, length, heads x `head_width`)."""
    heads, key_heads = query.shape[-1] // head_width, key.shape[-1] // head_width
    return torch.onnx.ops.attention(
        query, key, value, mask, q_num_heads=heads, kv_num_heads=key_heads, scale=scale
    )[0]


def _run_attention(
    module: Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    width = query.shape[-1]
    query, key, value = (states.transpose(1, 2).flatten(2) for states in (query, key, value))
    attended = _apply_attention(query, key, value, attention_mask, width, scaling or width**-0.5)
    return torch.unflatten(attended, 2, (-1, width)), None


def _run_modernbert_attention(
    self: Any,
    hidden_states: Tensor,
    position_embeddings: tuple[Tensor, Tensor],
    attention_mask: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    width, heads = self.head_dim, self.config.num_attention_heads
    cos, sin = (angles[..., : width // 2] for angles in position_embeddings)
    query, key = (
        torch.onnx.ops.rotary_embedding(layer(hidden_states), cos, sin, num_heads=heads)
        for layer in (self.Wq, self.Wk)
    )
    value = self.Wv(hidden_states)
    mask = None if attention_mask is None else attention_mask.clamp(min=MASK_BIAS)
    return self.Wo(_apply_attention(query, key, value, mask, width, width**-0.5)), None


def _run_modernbert_mlp(self: Any, hidden_states: Tensor) -> Tensor:
    output: Tensor = self.Wo(self.act(self.Wi(hidden_states)) * self.Wgate(hidden_states))
    return output
