"""The stored description of an index: its format, model, settings and projection."""

import base64
from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from qdrant_lir.arrays import Float32Array
from qdrant_lir.collection.codec import Codec
from qdrant_lir.errors import StoreError
from qdrant_lir.stores.types import DenseSpec, Payload, Schema, SparseSpec

FORMAT = 3  # of a new index
MIGRATED_FORMAT = 2  # Format 1 is migrated to this one, which is read and written as it is.
# Migration prefixes the identity, so that a running process of version 0.1.0 matches no point.
IDENTITY_PREFIX = f"{MIGRATED_FORMAT}-"
DENSE, TOKENS = "dense-vector", "output-token-embeddings"
# The key of the matrix for inner layers. A client that uses the last layer's tokens reads the key
# "projection", and must raise an error instead of ranking wrongly.
INNER_PROJECTION = "inner_layer_projection"


def get_vector_name(stage: str) -> str:
    return DENSE if stage == "dense" else stage


class IndexConfig(BaseModel, frozen=True):
    """The settings that determine the stored vectors. The field names are part of the format."""

    preset: str
    model: str
    query_prompt: str
    passage_prompt: str
    query_length: int
    passage_length: int
    split: bool
    precision: Literal["int8", "float32"]
    datatype: Literal["uint8", "float32", "float16", "turbo4"]
    pool_factor: float
    token_layer: int | None = None  # counted from 1; format 1 always uses the last
    token_layers: tuple[int, ...] | None = None  # instead of `token_layer`, from format 3
    width: int
    language: str


class Matrix(BaseModel, frozen=True):
    shape: tuple[int, ...]
    float16: str  # base64 of little-endian float16 values, in row-major order

    @classmethod
    def from_array(cls, array: Float32Array) -> Self:
        return cls(
            shape=array.shape, float16=base64.b64encode(array.astype("<f2").tobytes()).decode()
        )

    def to_array(self) -> Float32Array:
        values = np.frombuffer(base64.b64decode(self.float16), dtype="<f2")
        return values.reshape(self.shape).astype(np.float32)


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    migrating: bool = False  # whether some points still have format 1
    identity: str  # equal for two indexes only if their vectors are interchangeable
    settings: IndexConfig
    kind: str
    digest: str
    revision: str | None
    tokenization: str | None = None  # the checkpoint's; version 0.1.0 did not record it
    dense_width: int
    token_width: int  # of one layer
    layers: int | None = None  # the number of the model's last layer
    projection: Matrix | None = Field(validation_alias=AliasChoices("projection", INNER_PROJECTION))

    @classmethod
    def from_payload(cls, stored: Payload, index_name: str) -> Self:
        if isinstance(version := stored.get("format"), int) and version > FORMAT:
            raise StoreError(
                f"The index {index_name} has format {version}, and this release reads formats up "
                f"to {FORMAT}. Upgrade qdrant-lir."
            )
        try:
            return cls.model_validate(stored)
        except ValidationError:
            raise StoreError(
                f"The manifest of {index_name} is damaged. Restore a backup."
            ) from None

    def to_payload(self) -> Payload:
        stored = self.model_dump(mode="json")
        if self.has_inner_tokens:
            stored[INNER_PROJECTION] = stored.pop("projection")
        return stored

    def to_migrated_format(self) -> Self:
        """Return this manifest as it is after migration, which changes only format 1."""
        if self.format > MIGRATED_FORMAT:
            return self
        identity = IDENTITY_PREFIX + self.identity.removeprefix(IDENTITY_PREFIX)
        update = {"format": MIGRATED_FORMAT, "identity": identity, "migrating": False}
        return self.model_copy(update=update)

    def has_vectors_of(self, other: Self) -> bool:
        return self.to_migrated_format().identity == other.to_migrated_format().identity

    @property
    def has_inner_tokens(self) -> bool:
        settings = self.settings
        return bool(settings.token_layers) or settings.token_layer not in (None, self.layers)

    @property
    def codec(self) -> Codec:
        projection = self.projection.to_array() if self.projection else None
        return Codec(
            self.settings.datatype, self.token_width, self.settings.pool_factor, projection
        )

    def build_schema(self, trained_stages: Iterable[str] = ()) -> Schema:
        # The rounding error of float16 is far below that of an int8 model.
        is_int8 = self.settings.precision == "int8"
        return {
            DENSE: DenseSpec(self.dense_width, "Cosine", "float16" if is_int8 else "float32"),
            TOKENS: self.codec.spec,
            "bm25": SparseSpec(idf=True),
            **dict.fromkeys(trained_stages, SparseSpec()),
        }
