"""The cache of exports. An export is a directory with a description, a tokenizer and graphs."""

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from qdrant_lir.encoding.checkpoint import Checkpoint
from qdrant_lir.encoding.files import compute_stamp
from qdrant_lir.encoding.sources import find_local_directory, find_source, resolve_hub_model
from qdrant_lir.encoding.templates import fill_template, find_template
from qdrant_lir.errors import ModelError
from qdrant_lir.extras import require_extra
from qdrant_lir.filesystem.cache import (
    apply_umask,
    compute_fingerprint,
    get_cache_directory,
    write_atomically,
)

EXPORT_VERSION = 4
PREVIOUS_EXPORT_VERSION = 3  # It is still read, so that its model needs no torch after an upgrade.
DESCRIPTION_FILE, SIZES_FILE = "checkpoint.json", "sizes.json"


def load_checkpoint(name: str, revision: str | None = None, *, trust: bool = False) -> Checkpoint:
    """Return the description of a hub model or a local directory. Export it if none is cached."""
    if directory := find_local_directory(name):
        if is_prepared_directory(directory):
            return _read_prepared_directory(directory)
        return _load_torch_export(str(directory), None, is_pinned=False, trust=trust)
    if template := find_template(name, revision):
        export = _get_export_directory(
            str(template.checkpoint.hub_name), template.checkpoint.revision, EXPORT_VERSION
        )
        return read_export(export) or _create_export(
            export, "", lambda: fill_template(template, export)
        )
    hub_name, commit = resolve_hub_model(name, revision)
    return _load_torch_export(hub_name, commit, is_pinned=bool(revision), trust=trust)


def _load_torch_export(
    name: str, commit: str | None, *, is_pinned: bool, trust: bool
) -> Checkpoint:
    """Read or create the export of a hub model at `commit`, or else of the directory `name`."""
    stamp = "" if commit else compute_stamp(Path(name))
    export = _get_export_directory(name, commit, EXPORT_VERSION)
    previous_export = _get_export_directory(name, commit, PREVIOUS_EXPORT_VERSION)
    cached = read_export(export, stamp) or read_export(previous_export, stamp)
    # An existing index pins the commit, and its searches must not wait for the hub.
    if cached and (is_pinned or not cached.provisional):
        return cached
    if not cached:
        require_extra("torch", f'Model "{name}" has no template or cached export, so it')
    source = find_source(name, commit)
    if cached and not source.hub_name:
        return cached

    def export_with_torch() -> Checkpoint:
        from qdrant_lir.encoding.torch.export import export_checkpoint

        checkpoint = export_checkpoint(name, source, export, stamp, trust=trust)
        return checkpoint.model_copy(update={"hub_name": name if commit else None})

    return _create_export(export, stamp, export_with_torch, outdated=cached)


def read_export(directory: Path, stamp: str | None = None) -> Checkpoint | None:
    """Return the description in `directory`, or None if a file is missing or truncated.

    With `stamp`, also return None if the export was made from other files.
    """
    try:
        checkpoint = Checkpoint.model_validate_json((directory / DESCRIPTION_FILE).read_bytes())
        sizes = json.loads((directory / SIZES_FILE).read_bytes())
        is_complete = all((directory / name).stat().st_size == sizes[name] for name in sizes)
    except FileNotFoundError, ValueError:
        return None
    if not is_complete or stamp not in (None, checkpoint.stamp):
        return None
    return checkpoint.model_copy(update={"export": directory})


def finish_export(directory: Path, checkpoint: Checkpoint, files: Sequence[Path]) -> None:
    """Record the sizes of `files`, then write the description, which completes the export."""
    for file in files:
        apply_umask(file)  # ONNX creates its data files with mode 0600.
    sizes = {file.name: file.stat().st_size for file in files}
    (directory / SIZES_FILE).write_text(json.dumps(sizes), encoding="utf-8")
    write_atomically(directory / DESCRIPTION_FILE, checkpoint.model_dump_json().encode())


def find_export_file(checkpoint: Checkpoint, file_name: str) -> Path:
    """Return the path of `file_name` in the export, or in the previous one if only that has it."""
    path = checkpoint.export / file_name
    if checkpoint.hub_name and not path.exists():
        name, commit = checkpoint.hub_name, checkpoint.revision
        previous_path = _get_export_directory(name, commit, PREVIOUS_EXPORT_VERSION) / file_name
        return previous_path if previous_path.exists() else path
    return path


def is_prepared_directory(directory: Path) -> bool:
    """Return whether `directory` is an export, as `qdrant-lir prepare` writes it."""
    return (directory / DESCRIPTION_FILE).is_file() and (directory / SIZES_FILE).is_file()


def _read_prepared_directory(directory: Path) -> Checkpoint:
    if not (checkpoint := read_export(directory)):
        raise ModelError(
            f"A file of the prepared model in {directory} is missing or truncated. "
            "Copy the directory again, or rerun `qdrant-lir prepare`."
        )
    return checkpoint


def _get_export_directory(name: str, commit: str | None, version: int) -> Path:
    key = compute_fingerprint(name, commit) if commit else compute_fingerprint(name)
    return get_cache_directory("models", f"{Path(name).name}-{key}-v{version}")


def _create_export(
    directory: Path,
    stamp: str,
    write_files: Callable[[], Checkpoint],
    outdated: Checkpoint | None = None,
) -> Checkpoint:
    """Call `write_files` under a lock, unless another process has just created the export."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if (existing := read_export(directory, stamp)) and existing != outdated:
            return existing
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        checkpoint = write_files()
        finish_export(directory, checkpoint, list(directory.iterdir()))
        return checkpoint
