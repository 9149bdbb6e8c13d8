import json
import os
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from qdrant_lir import Files, Index
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.settings import Settings

ROOT = Path(__file__).parent.parent
NOTES = ROOT / "examples" / "field-notes.jsonl"
SERVER = os.environ.get("QDRANT_TEST_URL")
MINILM, COLBERT = "sentence-transformers/all-MiniLM-L6-v2", "colbert-ir/colbertv2.0"

needs_server = pytest.mark.skipif(not SERVER, reason="QDRANT_TEST_URL names no Qdrant server")
STORES = ["embedded", "local", *(pytest.param(k, marks=needs_server) for k in ("rest", "grpc"))]

# MiniLM is over twice as fast as the default model, which the docs' examples run.
os.environ["QDRANT_LIR_PRESET"] = "fast"
# Each core has a pytest worker, and torch's idle threads would spin on the others' cores.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_preset(monkeypatch):
    monkeypatch.delenv("QDRANT_LIR_PRESET")


@pytest.fixture(scope="session")
def encoder():
    return Encoder(Settings())


def create_server_client(grpc=False):
    from qdrant_client import QdrantClient

    return QdrantClient(SERVER, prefer_grpc=grpc, check_compatibility=False, timeout=60)


class IndexLocation:
    """Opens indexes on one kind of store, and deletes them on close."""

    def __init__(self, kind, directory):
        from qdrant_client import QdrantClient

        self.kind, self.directory, self.prefix = kind, directory, f"test-{uuid.uuid4().hex[:8]}-"
        self.stack = ExitStack()
        if kind != "embedded":
            self.client = (
                QdrantClient(":memory:")
                if kind == "local"
                else create_server_client(kind == "grpc")
            )

    def open(self, name="index", **settings):
        if self.kind == "embedded":
            return self.stack.enter_context(Index.open(self.directory / name, **settings))
        return Index.connect(self.client, self.prefix + name, **settings)

    def close(self):
        self.stack.close()
        for collection in (
            self.client.get_collections().collections if self.kind != "embedded" else ()
        ):
            if collection.name.startswith(self.prefix):
                self.client.delete_collection(collection.name)


@pytest.fixture(params=STORES)
def location(request, tmp_path):
    location = IndexLocation(request.param, tmp_path)
    yield location
    location.close()


@pytest.fixture
def any_index(location, encoder):
    """Return an empty index, parametrized over the stores."""
    return location.open(encoder=encoder)


@pytest.fixture
def index(tmp_path, encoder):
    with Index.open(tmp_path / "index", encoder=encoder) as index:
        yield index


@pytest.fixture(scope="session")
def notes():
    return list(Files(NOTES))


@pytest.fixture(scope="session")
def notes_index(tmp_path_factory, encoder, notes):
    """Yield an index of the sample corpus, for read-only tests."""
    with Index.open(tmp_path_factory.mktemp("notes"), encoder=encoder) as index:
        index.add(notes)
        yield index


@pytest.fixture
def shared_data():
    if not (directory := ROOT.parent / "shared" / "data").is_dir():
        pytest.skip("the BEIR sets are not in ../shared/data")
    return directory


def build_command(*arguments):
    return [sys.executable, "-m", "qdrant_lir", *map(str, arguments)]


def run_cli(*arguments, status=0, **options):
    done = subprocess.run(build_command(*arguments), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def parse_json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def write_jsonl(path, records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return Path(path)


def get_ranking(hits):
    """Return (id, rank, approximate score) tuples. Local mode alters the last bit."""
    return [(hit.id, hit.rank, pytest.approx(hit.score, abs=1e-4)) for hit in hits]


def get_ids(hits):
    return [hit.id for hit in hits]


def make_filler(number, sentences=1):
    """Return a distinct filler text for each `number`."""
    nouns = ["ledger", "canal", "violin", "glacier", "orchard", "turbine", "parliament"]
    return " ".join(
        f"Entry {number} notes that the {nouns[(number + n) % 7]} was inspected on day {n}."
        for n in range(sentences)
    )
