"""Resolve a model name to a local directory, or to a commit on the Hugging Face hub."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qdrant_lir.errors import ModelError, get_first_line
from qdrant_lir.filesystem.cache import write_atomically

LOOKUP_TIMEOUT_SECONDS = 10
DEFAULT_ORGANIZATION = "sentence-transformers"


@dataclass(frozen=True)
class Source:
    directory: Path  # for a hub model its snapshot, whose name is the commit
    hub_name: str | None = None  # if set, a loader may download missing files into `directory`


def find_local_directory(name: str) -> Path | None:
    """Return the directory that `name` refers to, or None if `name` is a hub name."""
    directory = Path(name).expanduser()
    if directory.is_dir():
        return directory.resolve()
    if directory.is_absolute() or name.startswith("."):
        raise ModelError(f"The model directory {name} does not exist. Give its path with --model.")
    return None


def list_hub_names(name: str, organization: str = DEFAULT_ORGANIZATION) -> list[str]:
    """Return the repositories that `name` can mean. It may omit `organization`."""
    return [name] if "/" in name else [f"{organization}/{name}", name]


def resolve_hub_model(
    name: str, revision: str | None = None, organization: str = DEFAULT_ORGANIZATION
) -> tuple[str, str]:
    """Return the repository and commit of `name`. Send no request if the hub cache has them."""
    if revision and "/" in name:
        return name, revision
    hub_names = list_hub_names(name, organization)
    for hub_name in hub_names:
        with suppress(OSError):
            commit = (_get_repository_directory(hub_name) / "refs" / "main").read_text().strip()
            return hub_name, revision or commit
    for hub_name in hub_names:
        try:
            commit = _fetch_commit(hub_name, revision)
        except Exception as error:  # The hub client also raises its HTTP library's errors.
            if hub_name == hub_names[-1] or find_network_error(error):
                raise make_download_error(name, error) from error
        else:
            break
    if not revision:  # As the hub client does, so that the next lookup works offline.
        with suppress(OSError):
            (references := _get_repository_directory(hub_name) / "refs").mkdir(
                parents=True, exist_ok=True
            )
            write_atomically(references / "main", commit.encode())
    return hub_name, commit


def find_source(
    name: str, revision: str | None = None, organization: str = DEFAULT_ORGANIZATION
) -> Source:
    """Return the source of `name`. If the hub is unreachable, use the files in its cache."""
    if directory := find_local_directory(name):
        return Source(directory)
    hub_name, commit = resolve_hub_model(name, revision, organization)
    snapshot = _get_snapshot_directory(hub_name, commit)
    try:
        _fetch_commit(hub_name, commit)
    except Exception as error:
        if not snapshot.is_dir():
            raise make_download_error(name, error) from error
        return Source(snapshot)
    return Source(snapshot, hub_name)


def download_files(hub_name: str, commit: str, file_names: Iterable[str]) -> Path:
    """Download those of `file_names` that the hub cache lacks, and return the snapshot's path."""
    from huggingface_hub import hf_hub_download

    snapshot = _get_snapshot_directory(hub_name, commit)
    try:
        if missing_files := [name for name in file_names if not (snapshot / name).is_file()]:
            _fetch_commit(hub_name, commit)  # It fails fast, whereas a download retries.
        for file_name in missing_files:
            hf_hub_download(hub_name, file_name, revision=commit, cache_dir=_get_hub_cache())
    except PermissionError:
        raise
    except Exception as error:
        raise make_download_error(hub_name, error) from error
    return snapshot


def find_network_error(error: BaseException | None) -> BaseException | None:
    """Return the connection error, timeout or HTTP 5xx among the causes of `error`, if any."""
    from httpx2 import HTTPStatusError, TransportError
    from huggingface_hub.errors import HfHubHTTPError

    while error:
        is_server_error = (
            isinstance(error, HfHubHTTPError | HTTPStatusError)
            and error.response.status_code >= 500
        )
        if is_server_error or isinstance(error, TransportError | ConnectionError | TimeoutError):
            return error
        error = error.__cause__ or error.__context__
    return None


def make_download_error(name: str, error: Exception) -> ModelError:
    if cause := find_network_error(error):
        return ModelError(
            f'Network error: cannot download model "{name}" from the Hugging Face hub '
            f"({get_first_line(cause)}). Check the connection and HF_HUB_OFFLINE, or give --model "
            "a directory that `qdrant-lir prepare` wrote."
        )
    return ModelError(
        f'Model "{name}" is not a directory, and its download from the Hugging Face hub failed '
        f"({get_first_line(error)}). Check the name and the access token."
    )


def _fetch_commit(hub_name: str, revision: str | None) -> str:
    from huggingface_hub import model_info

    return str(model_info(hub_name, revision=revision, timeout=LOOKUP_TIMEOUT_SECONDS).sha)


def _get_hub_cache() -> Path:
    """Return the directory that sentence-transformers downloads models to."""
    from huggingface_hub import constants

    directory = os.environ.get("SENTENCE_TRANSFORMERS_HOME") or constants.HF_HUB_CACHE
    return Path(directory).expanduser().absolute()


def _get_repository_directory(hub_name: str) -> Path:
    from huggingface_hub.file_download import repo_folder_name

    return _get_hub_cache() / repo_folder_name(repo_id=hub_name, repo_type="model")


def _get_snapshot_directory(hub_name: str, commit: str) -> Path:
    return _get_repository_directory(hub_name) / "snapshots" / commit
