"""The cache of exported models, downloaded data sets and evaluation indexes."""

import hashlib
import os
import uuid
from pathlib import Path


def get_cache_directory(*parts: str) -> Path:
    """Return the path of `parts` under QDRANT_LIR_CACHE, or under the user's cache directory."""
    from platformdirs import user_cache_path

    root = os.environ.get("QDRANT_LIR_CACHE") or user_cache_path("qdrant-lir")
    return Path(root).joinpath(*parts)


def compute_fingerprint(*parts: object) -> str:
    """Return a 64-bit hexadecimal hash of the `repr` of `parts`, equal in every process."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content` by a rename. The file mode follows the umask."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def apply_umask(path: Path) -> None:
    """Reset the mode of a file that a library created as 0600 to the umask's default."""
    # Reading the umask means setting it, which is not thread-safe. A new file shows it too.
    probe_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    probe_path.touch()
    path.chmod(probe_path.stat().st_mode)
    probe_path.unlink()
