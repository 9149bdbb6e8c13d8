import struct
from datetime import UTC, datetime
from io import BytesIO

import compressed_rtf
import olefile
import pytest

from qdrant_lir.readers.prose import outlook
from qdrant_lir.readers.source import Source


class FakeOleFile(dict):
    """Streams by path. olefile cannot create compound files."""

    exists = dict.__contains__

    def openstream(self, path):
        return BytesIO(self[path])

    def listdir(self, streams, storages):
        return [[name] for name in {path.split("/")[0] for path in self if "/" in path}]


@pytest.mark.parametrize(
    "body",
    [
        {"__substg1.0_1000001E": "Жду вас\0".encode("cp1251")},
        {"__substg1.0_10130102": "<p>Жду <b>вас</b>".encode()},
        {
            "__substg1.0_10090102": compressed_rtf.compress(
                rb"{\rtf1\ansi\ansicpg1251 \'c6\'e4\'f3 \'e2\'e0\'f1}"
            )
        },
    ],
    ids=["plain", "html", "rtf"],
)
def test_message_has_its_body_addresses_date_and_attachment_names(body, monkeypatch):
    unix_epoch_ticks = 116_444_736_000_000_000
    properties = struct.pack("<32xHH4xQHH4xQ", 3, 0x3FFD, 1251, 0x40, 0x39, unix_epoch_ticks)
    streams = body | {
        "__properties_version1.0": properties,
        "__substg1.0_0037001F": "Visit".encode("utf-16-le"),
        "__substg1.0_5D01001E": b"ida@example.org",
        "__recip_version1.0_#00000000/__properties_version1.0": struct.pack(
            "<8xHH4xQ", 3, 0xC15, 2
        ),
        "__recip_version1.0_#00000000/__substg1.0_39FE001E": b"bo@example.org",
        "__attach_version1.0_#00000000/__substg1.0_3707001E": b"map.pdf\0",
    }
    monkeypatch.setattr(olefile, "OleFileIO", lambda stream: FakeOleFile(streams))
    content = outlook.read_content(Source(BytesIO(), None, None), "msg")
    assert (content.title, content.text) == ("Visit", "Жду вас")
    date = datetime(1970, 1, 1, tzinfo=UTC)
    assert content.metadata == {"from": "ida@example.org", "cc": ["bo@example.org"], "date": date}
    assert list(content.skipped) == ['attachment "map.pdf"']
