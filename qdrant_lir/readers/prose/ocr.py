"""Recognize the text of scanned PDF pages with RapidOCR, which the extra `ocr` installs."""

from functools import cache
from importlib.resources import files
from typing import Any

from qdrant_lir.readers.prose.pdf_spans import Span
from qdrant_lir.readers.prose.worker import extend_timeout

IMAGE_SIDE = 2000  # pixels; the engine scales a larger image down to this
TIMEOUT_SECONDS_PER_PAGE = 120


def recognize_page(page: Any) -> list[Span]:
    """Return the text lines of `page`, row by row, all with their median size."""
    extend_timeout(TIMEOUT_SECONDS_PER_PAGE)
    scale = IMAGE_SIDE / max(page.get_size())
    result = _load_engine()(page.render(scale=scale).to_numpy())
    if not getattr(result, "txts", None):
        return []
    boxes = result.boxes / scale  # (lines, 4 corners, x and y), with y down the page
    heights = sorted(box[3, 1] - box[0, 1] for box in boxes)
    size, page_height = round(0.8 * float(heights[len(heights) // 2])), page.get_height()
    return [
        Span(text.strip(), box[0, 0], box[1, 0], page_height - box[:, 1].mean(), size)
        for text, box in zip(result.txts, boxes, strict=True)
        if text.strip()
    ]


@cache
def _load_engine() -> Any:
    """Load the models from the wheel. Explicit paths disable RapidOCR's download code."""
    from rapidocr import RapidOCR

    models = [
        path for path in (files("rapidocr") / "models").iterdir() if path.name.endswith(".onnx")
    ]
    parameters = {
        f"{task}.model_path": next(str(path) for path in models if f"_{task.lower()}_" in path.name)
        for task in ("Det", "Cls", "Rec")
    }
    return RapidOCR(params=parameters)
