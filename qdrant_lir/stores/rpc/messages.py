"""Serialize store records as CBOR. A message can construct only the types listed here."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import cbor2
import numpy as np

from qdrant_lir import errors
from qdrant_lir.stores import query, types
from qdrant_lir.stores.embedded.inventory import Damage
from qdrant_lir.stores.embedded.translation import NO_NATIVE_FILTERS
from qdrant_lir.stores.protocol import StoreStatistics

_RECORD_TYPES: list[Any] = [
    record_type
    for record_type in dict.fromkeys(
        [*filter(is_dataclass, (vars(types) | vars(query)).values()), Damage, StoreStatistics]
    )
    if record_type is not types.Native
]
_ARRAY_TAG, _ERROR_TAG, _FIRST_RECORD_TAG = range(70_000, 70_003)
_LAYOUTS = {
    record_type: (tag, [field.name for field in fields(record_type)])
    for tag, record_type in enumerate(_RECORD_TYPES, _FIRST_RECORD_TAG)
}
_ERROR_CLASSES: list[type[Exception]] = [errors.UsageError, *errors.StoreError.__subclasses__()]
_ERROR_TYPES = {error_type.__name__: error_type for error_type in _ERROR_CLASSES}
# Their first field lists point ids, which cbor2 handles seven times faster as bytes.
_ID_LISTS = (types.HasId, query.QueryResult)


def serialize_message(value: object) -> bytes:
    return cbor2.dumps(value, default=_encode_value)


def deserialize_message(message: bytes) -> Any:
    return cbor2.loads(message, semantic_decoders=_DECODERS)


def _encode_value(encoder: cbor2.CBOREncoder, value: Any) -> None:
    if type(value) in _LAYOUTS:
        tag, names = _LAYOUTS[type(value)]
        parts = [getattr(value, name) for name in names]
        if type(value) in _ID_LISTS:
            parts[0] = [id.to_bytes(16) for id in parts[0]]
    elif isinstance(value, np.ndarray):
        tag, parts = _ARRAY_TAG, [value.tobytes(), value.dtype.str, value.shape]
    elif isinstance(value, Exception):
        tag, parts = _ERROR_TAG, [type(value).__name__, str(value)]
    else:
        raise errors.UsageError(NO_NATIVE_FILTERS)
    encoder.encode_semantic(tag, parts)


def _create_decoder(construct: Callable[..., object]) -> Callable[[Any, bool], object]:
    if construct in _ID_LISTS:
        return lambda parts, _: construct(list(map(int.from_bytes, parts[0])), *parts[1:])
    return lambda parts, _: construct(*parts)


_DECODERS = {
    _ARRAY_TAG: _create_decoder(lambda data, dtype, shape: np.ndarray(shape, dtype, data)),
    _ERROR_TAG: _create_decoder(lambda name, text: _ERROR_TYPES.get(name, errors.StoreError)(text)),
    **{tag: _create_decoder(record_type) for record_type, (tag, _) in _LAYOUTS.items()},
}
