"""The description of a checkpoint, read by sentence-transformers and saved with its export."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel


class Expansion(BaseModel, frozen=True):
    """ColBERT's query augmentation: pad a query to `length` tokens with `token`."""

    token: int
    length: int
    attended: bool


class Checkpoint(BaseModel, frozen=True):
    """The field names are the keys of an export's checkpoint.json."""

    kind: Literal["dense", "colbert"]
    digest: str  # SHA-256 of the weights, the vocabulary and the module list
    source: Path  # the directory of the checkpoint's files
    export: Path  # the directory of tokenizer.json, and of an ONNX graph for each of `precisions`
    precisions: list[str]  # empty if the network cannot be exported
    dense_width: int
    token_width: int  # of one layer
    max_length: int
    query_length: int
    passage_length: int
    query_prompt: str
    passage_prompt: str
    pools_prompt: bool
    expansion: Expansion | None
    query_skiplist: list[int]
    passage_skiplist: list[int]
    unknown_token: int | None
    scripts: list[str]  # the writing systems that the vocabulary covers
    stamp: str  # a hash of a local directory's file sizes and times; empty for a hub model
    tokenization: str  # a hash of the token ids of a fixed text
    layers: int  # the number of the last layer, which gives the model's output tokens
    first_layer: int = 1  # the lowest layer that the graph outputs; 0 is the embedding layer
    variant: str = ""  # options that change the vectors, and are neither in `digest` nor settings
    unsupported: str | None = None  # the reason why a new index cannot use this model
    provisional: bool = False  # exported while the hub was unreachable, so a file may be missing
    hub_name: str | None = None  # with the organisation; export version 3 did not record it

    @property
    def revision(self) -> str | None:
        """The hub commit, or None for a local checkpoint."""
        return None if self.stamp else self.source.name
