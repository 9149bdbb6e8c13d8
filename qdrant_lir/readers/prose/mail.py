"""E-mail. The subject is the title, and the addresses and the date are metadata."""

from collections.abc import Iterable, Mapping
from email import message_from_bytes, policy
from email.message import EmailMessage
from typing import Any, cast

from qdrant_lir.errors import InputError
from qdrant_lir.readers.prose.content import Content, ContentBuilder, collapse_whitespace
from qdrant_lir.readers.prose.html import decode_html, parse_html
from qdrant_lir.readers.source import Source


def read_content(source: Source, format: str) -> Content:
    data = source.stream.read()
    if b"\0" in data[:4]:  # The whole file was saved as UTF-16.
        data = decode_html(data).encode()
    data = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    message = message_from_bytes(data, policy=policy.default)
    if not message.keys():
        raise InputError("It has no e-mail headers. Save it again as .eml, or use --format txt.")
    parts = _read_parts(message, source.encoding)
    return build_message(message["subject"] or "", parts, _parse_headers(message))


def build_message(subject: str, parts: Iterable[Content], metadata: Mapping[str, Any]) -> Content:
    """Concatenate `parts`. If they have no text, the subject is the text."""
    builder, skipped = ContentBuilder(), dict[str, str]()
    for part in parts:
        builder.write_content(part)
        skipped |= part.skipped
    subject = collapse_whitespace(subject)
    if not builder.length:
        builder.append_text(subject)
    return builder.build_content("text", title=subject, metadata=metadata, skipped=skipped)


def skip_attachment(name: str) -> Content:
    reason = "an attachment (save it as a file to index it)"
    return Content("", skipped={f'attachment "{name}"': reason})


def _read_parts(part: EmailMessage, encoding: str | None) -> list[Content]:
    """Read the MIME tree of `part`. Of alternatives, use the last that has text."""
    content_type, name = part.get_content_type(), part.get_filename()
    if content_type == "multipart/encrypted" or part.get_param("smime-type") == "enveloped-data":
        return [Content("", skipped={"body": "encrypted"})]
    if part.is_attachment():
        return [skip_attachment(name or content_type)]
    if part.is_multipart():
        children = [_read_parts(cast(EmailMessage, c), encoding) for c in part.get_payload()]
        parts = [content for child in children for content in child]
        if content_type != "multipart/alternative":
            return parts
        body = next((child for child in reversed(children) if any(c.text for c in child)), [])
        return [*body, *(content for content in parts if content.skipped)]
    if name and not content_type.startswith("image/"):
        return [skip_attachment(name)]
    if content_type not in ("text/plain", "text/html"):
        return []
    payload = cast(bytes, part.get_payload(decode=True))
    text = decode_html(payload, encoding or part.get_content_charset())
    return [parse_html(text) if content_type == "text/html" else Content(text.strip())]


def _parse_headers(message: EmailMessage) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        name: [address.addr_spec for address in message[name].addresses]
        for name in ("from", "to", "cc")
        if message[name]
    }
    if metadata.get("from"):
        metadata["from"] = metadata["from"][0]
        if sender := message["from"].addresses[0].display_name:
            metadata["from_name"] = sender
    if message["date"] and message["date"].datetime:
        metadata["date"] = message["date"].datetime
    return metadata
