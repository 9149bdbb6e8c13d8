"""Chunk directories as LangChain's tutorials do. Run it where `requirements.txt` is installed.

python langchain_chunks.py DIRECTORY... > chunks.json
"""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from langchain_community.document_loaders import BSHTMLLoader, PyPDFLoader, TextLoader
from langchain_text_splitters import Language, RecursiveCharacterTextSplitter

LOADERS = {".html": partial(BSHTMLLoader, open_encoding="utf-8"), ".pdf": PyPDFLoader}
LANGUAGES = {
    ".md": Language.MARKDOWN,
    ".py": Language.PYTHON,
    ".js": Language.JS,
    ".go": Language.GO,
}
SIZES = {"chunk_size": 1000, "chunk_overlap": 200}


def chunk_file(file: Path) -> Iterator[tuple[str, str]]:
    loader = LOADERS.get(file.suffix, partial(TextLoader, encoding="utf-8"))
    if language := LANGUAGES.get(file.suffix):
        splitter = RecursiveCharacterTextSplitter.from_language(language, **SIZES)
    else:
        splitter = RecursiveCharacterTextSplitter(**SIZES)
    for chunk in splitter.split_documents(loader(str(file)).load()):
        yield str(file), chunk.page_content


if __name__ == "__main__":
    files = sorted(file for directory in sys.argv[1:] for file in Path(directory).iterdir())
    json.dump([chunk for file in files for chunk in chunk_file(file)], sys.stdout)
