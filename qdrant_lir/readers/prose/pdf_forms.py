"""The values of a PDF page's form fields, and the text of its annotations."""

import ctypes
from collections.abc import Iterator
from typing import Any

import pypdfium2.raw as pdfium

from qdrant_lir.readers.prose.content import collapse_whitespace
from qdrant_lir.readers.prose.pdf_spans import Span, transform_box

_CHECKABLE_TYPES = pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON


def iter_form_values(page: Any) -> Iterator[Span]:
    for index in range(pdfium.FPDFPage_GetAnnotCount(page.raw)):
        annotation, box = pdfium.FPDFPage_GetAnnot(page.raw, index), pdfium.FS_RECTF()
        try:
            if value := collapse_whitespace(_get_value(page.formenv, annotation)):
                pdfium.FPDFAnnot_GetRect(annotation, box)
                left, bottom, right, _ = transform_box(
                    page, box.left, box.bottom, box.right, box.top
                )
                yield Span(value, left, right, bottom)
        finally:
            pdfium.FPDFPage_CloseAnnot(annotation)


def _get_value(form: Any, annotation: Any) -> str:
    subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
    if subtype in (pdfium.FPDF_ANNOT_FREETEXT, pdfium.FPDF_ANNOT_TEXT):
        return _get_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if subtype != pdfium.FPDF_ANNOT_WIDGET:
        return ""
    if not form:
        return _get_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"V")
    value = _get_string(pdfium.FPDFAnnot_GetFormFieldValue, form.raw, annotation)
    if pdfium.FPDFAnnot_GetFormFieldType(form.raw, annotation) not in _CHECKABLE_TYPES:
        return value
    name = _get_string(pdfium.FPDFAnnot_GetFormFieldName, form.raw, annotation)
    return f"{name}: {value}" if pdfium.FPDFAnnot_IsChecked(form.raw, annotation) else ""


def _get_string(function: Any, *arguments: Any) -> str:
    size = function(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    function(*arguments, buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")
