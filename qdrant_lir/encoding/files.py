"""List and hash the files of a checkpoint directory."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from qdrant_lir.filesystem.cache import compute_fingerprint

# Files that a loader may read beside the weights: configuration, templates, vocabularies and code.
_LOADED_SUFFIXES = (".json", ".jinja", ".metadata", ".model", ".txt", ".codes", ".spm", ".py")


def list_checkpoint_files(directory: Path) -> list[Path]:
    """Return every file that can affect how sentence-transformers loads `directory`."""
    files = set(_list_digest_files(directory))
    files.update(file for file in directory.iterdir() if file.suffix in _LOADED_SUFFIXES)
    with suppress(OSError, ValueError, LookupError, TypeError):  # The loader reports these.
        for module in json.loads((directory / "modules.json").read_bytes()):
            if (module_directory := directory / module["path"]) != directory:
                files.update(module_directory.rglob("*"))
    return sorted(file for file in files if file.is_file() and file.suffix != ".pyc")


def compute_stamp(directory: Path) -> str:
    """Hash the paths, sizes and times of the checkpoint's files, without reading them."""
    stats = [(str(file), file.stat()) for file in list_checkpoint_files(directory)]
    return compute_fingerprint(
        [(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats]
    )


def compute_digest(directory: Path) -> str:
    """Hash the content of the weights, the vocabulary and the module list."""
    digest = hashlib.sha256()
    for file in _list_digest_files(directory):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _list_digest_files(directory: Path) -> list[Path]:
    """Return the files that the digest covers. Indexes store the digest, so the list is frozen."""
    weight_files = [
        file
        for module in (directory, *sorted(directory.glob("[0-9]*_*/")))
        for file in sorted(module.glob("*.safetensors"))
        or sorted(module.glob("pytorch_model*.bin"))
    ]
    patterns = ("config.json", "modules.json", "tokenizer.json", "vocab.*", "[0-9]*_*/config.json")
    return weight_files + [file for pattern in patterns for file in sorted(directory.glob(pattern))]
