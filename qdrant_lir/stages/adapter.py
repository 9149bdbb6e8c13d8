"""SPLATE's adapter in torch, for training. Searches run its weights without torch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from qdrant_lir.arrays import Int64Array
from qdrant_lir.collection.stage_artifacts import StageArtifacts


class Adapter(nn.Module):
    def __init__(self, words: Int64Array, embeddings: Tensor) -> None:
        super().__init__()
        self.words, self.embeddings = words, embeddings  # frozen, and not parameters
        width = embeddings.shape[1]
        self.down, self.up = nn.Linear(width, width // 2), nn.Linear(width // 2, width)
        self.bias = nn.Parameter(torch.zeros(len(words)))
        nn.init.normal_(self.up.weight, std=1e-3)
        nn.init.zeros_(self.up.bias)

    def forward(self, states: Tensor) -> Tensor:
        return torch.as_tensor(states + self.up(self.down(states).relu()))

    def compute_logits(self, states: Tensor, terms: Tensor) -> Tensor:
        """Return the logit of each of `states`, (..., width), for its entry in `terms`, (...)."""
        distinct_terms, inverse = torch.unique(terms, return_inverse=True)
        words = self.embeddings[distinct_terms]
        # Multiplying the distinct words by `up` is cheaper than applying it to every state.
        projected_words, offset = (
            words @ self.up.weight,
            words @ self.up.bias + self.bias[distinct_terms],
        )
        residual = (self.down(states).relu() * functional.embedding(inverse, projected_words)).sum(
            dim=-1
        )
        return torch.as_tensor((states * words[inverse]).sum(dim=-1) + residual + offset[inverse])

    def to_artifacts(self) -> StageArtifacts:
        weights = {name: value.numpy().copy() for name, value in self.state_dict().items()}
        return weights | {"words": self.words}
