"""Outlook messages: MAPI properties in an OLE compound file, as specified in MS-OXMSG."""

import struct
from datetime import UTC, datetime, timedelta
from typing import Any

import compressed_rtf
import olefile

from qdrant_lir.readers.prose.content import Content
from qdrant_lir.readers.prose.html import decode_html, parse_html
from qdrant_lir.readers.prose.mail import build_message, skip_attachment
from qdrant_lir.readers.prose.office import convert_to_html
from qdrant_lir.readers.source import Source

# Property IDs. A tuple lists alternatives in order of preference.
_SUBJECT, _SENDER_NAME, _PLAIN_BODY, _HTML_BODY, _RTF_BODY = 0x37, 0x0C1A, 0x1000, 0x1013, 0x1009
_SUBMIT_TIME, _RECIPIENT_TYPE, _INTERNET_CODEPAGE, _MESSAGE_CODEPAGE = 0x39, 0x0C15, 0x3FDE, 0x3FFD
_SENDER_ADDRESS = 0x5D01, 0x5D02, 0x0C1F
_RECIPIENT_ADDRESS = 0x39FE, 0x3003
_ATTACHMENT_NAME = 0x3707, 0x3704, 0x3001
_RECIPIENT_FIELDS = {1: "to", 2: "cc"}
_FILETIME_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)


def read_content(source: Source, format: str) -> Content:
    storage = olefile.OleFileIO(source.stream)
    message = _Properties(storage, "", source.encoding)
    parts = [_read_body(message)]
    metadata: dict[str, Any] = {
        "from": message.get_string(*_SENDER_ADDRESS),
        "from_name": message.get_string(_SENDER_NAME),
    }
    if ticks := message.integers.get(_SUBMIT_TIME):
        metadata["date"] = _FILETIME_EPOCH + timedelta(seconds=ticks // 10**7)
    for name, *nested_names in storage.listdir(streams=False, storages=True):
        if nested_names or not name.startswith(("__attach", "__recip")):
            continue
        child = _Properties(storage, f"{name}/", message.encoding)
        if name.startswith("__attach"):
            parts.append(skip_attachment(child.get_string(*_ATTACHMENT_NAME)))
        elif address := child.get_string(*_RECIPIENT_ADDRESS):
            field = _RECIPIENT_FIELDS.get(child.integers.get(_RECIPIENT_TYPE, 1))
            metadata.setdefault(field or "", []).append(address)
    metadata = {name: value for name, value in metadata.items() if name and value}
    return build_message(message.get_string(_SUBJECT), parts, metadata)


class _Properties:
    """The properties of the message, recipient or attachment whose streams start with `prefix`."""

    def __init__(self, storage: Any, prefix: str, encoding: str | None) -> None:
        self._storage, self._prefix = storage, prefix
        entries = self._read_stream("__properties_version1.0")[8 if prefix else 32 :]
        self.integers: dict[int, int] = {
            id: value & 0xFFFFFFFF if value_type == 3 else value  # Type 3 is a 32-bit integer.
            for value_type, id, value in struct.iter_unpack("<HH4xQ", entries[: len(entries) & ~15])
        }
        codepage = self.integers.get(_MESSAGE_CODEPAGE) or self.integers.get(_INTERNET_CODEPAGE)
        self.encoding = encoding or f"cp{codepage or 1252}"

    def get_bytes(self, id: int, value_type: str = "0102") -> bytes:
        return self._read_stream(f"__substg1.0_{id:04X}{value_type}")

    def get_string(self, *ids: int) -> str:
        """Return the first of the properties `ids` that is set, as UTF-16 or as 8-bit text."""
        for id in ids:
            text = self.get_bytes(id, "001F").decode("utf-16-le", "replace")
            text = text or decode_html(self.get_bytes(id, "001E").rstrip(b"\0"), self.encoding)
            if text := text.rstrip("\0").strip():
                return text.replace("\r\n", "\n")
        return ""

    def _read_stream(self, name: str) -> bytes:
        path = self._prefix + name
        return bytes(self._storage.openstream(path).read()) if self._storage.exists(path) else b""


def _read_body(message: _Properties) -> Content:
    encoding = f"cp{message.integers.get(_INTERNET_CODEPAGE, 65001)}"
    markup = decode_html(message.get_bytes(_HTML_BODY), encoding) or message.get_string(_HTML_BODY)
    if (body := parse_html(markup)).text:
        return body
    if (text := message.get_string(_PLAIN_BODY)) or not (rtf := message.get_bytes(_RTF_BODY)):
        return Content(text)
    return parse_html(convert_to_html(compressed_rtf.decompress(rtf), "rtf"))
