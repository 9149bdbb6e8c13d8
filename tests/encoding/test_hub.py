"""Downloads from the hub, against a local server, and the configuration of the hub client."""

import hashlib
import json
import os
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Dense

from tests.conftest import NOTES, run_cli
from tests.encoding.conftest import save_model

COMMIT = "c0ffee" + "0" * 34


class HubHandler(BaseHTTPRequestHandler):
    """Serves ./small as each repository of the organisations tests and sentence-transformers."""

    def do_GET(self):
        path, directory = self.path.partition("?")[0], Path("small")
        if "/tree/" in path:
            files = (file for file in directory.rglob("*") if file.is_file())
            entries = [
                {"type": "file", "path": str(f.relative_to(directory)), "oid": "0", "size": size}
                for f in files
                if (size := f.stat().st_size)
            ]
            body = json.dumps([] if "templates" in path else entries).encode()
        elif path.startswith("/api/"):
            is_known = path.startswith(("/api/models/tests/", "/api/models/sentence-transformers/"))
            body = json.dumps({"id": "tests/small", "sha": COMMIT}).encode() * is_known
        else:
            file = directory / path.split("/", 5)[-1]
            body = file.read_bytes() if file.is_file() else b""
        self.send_response(200 if body else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        if not body:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


@pytest.fixture
def hub(empty_cache, monkeypatch, tmp_path):
    """Point subprocesses at a local hub and an empty hub cache."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        yield server
        server.shutdown()


def stop_server(server):
    server.shutdown()
    server.server_close()


def run_python(program, **variables):
    process = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def test_a_hub_model_is_downloaded_by_its_short_name_and_then_searched_offline(hub):
    save_model(head := Dense(32, 16))
    Path("small/2_Dense/model.safetensors").unlink()
    head.save("small/2_Dense", safe_serialization=False)
    home = {"SENTENCE_TRANSFORMERS_HOME": str(Path("home").resolve())}
    assert run_python(
        "from qdrant_lir import *;"
        "index = Index.open('index', model='short-name', precision='float32');"
        "index.add([Document('a', 'The Moon')]); print(index.info()['model']); index.close()",
        **home,
    ) == ["sentence-transformers/short-name"]
    assert Path("home/models--sentence-transformers--short-name/snapshots", COMMIT).is_dir()
    assert not list(Path().glob("hub/models--*"))

    stop_server(hub)
    score, *imported = run_python(
        "import sys; from qdrant_lir import *;"
        "print(Index.open('index', model='short-name').search('tides')[0].scores['dense'],"
        "*{'torch', 'huggingface_hub'} & set(sys.modules));"
        "Encoder.load('short-name')",
        **home,
    )
    query, passage = SentenceTransformer("small").encode(
        ["tides", "The Moon"], normalize_embeddings=True
    )
    assert (float(score), imported) == (pytest.approx(query @ passage, abs=1e-4), [])


@pytest.mark.parametrize(
    ("timeout", "first_import"),
    [
        ("1500000000", "qdrant_lir"),
        ("1500000000", "huggingface_hub.file_download"),
        ("-1", "qdrant_lir"),
        ("never", "qdrant_lir"),
    ],
)
def test_a_first_download_works_with_any_timeout_variable(hub, timeout, first_import):
    Path("small").mkdir()
    Path("small/config.json").write_text("{}")
    (path,) = run_python(
        f"import {first_import}, qdrant_lir, huggingface_hub;"
        "print(huggingface_hub.hf_hub_download('tests/small', 'config.json'))",
        HF_HUB_ETAG_TIMEOUT=timeout,
        HF_HUB_DOWNLOAD_TIMEOUT=timeout,
    )
    assert Path(path).read_text() == "{}"


@pytest.mark.parametrize("arguments", [("--preset", "fast"), ("--model", "tests/small")])
def test_an_unreachable_hub_is_reported_as_a_network_error(hub, arguments):
    stop_server(hub)
    assert "Network error" in run_cli("ingest", NOTES, *arguments, status=1).stderr
    assert not Path("qdrant-lir-index").exists()


def test_an_unknown_model_is_not_reported_as_a_network_error(hub):
    message = run_cli("ingest", NOTES, "--model", "unknown/model", status=1).stderr
    assert "Check the name" in message


def test_the_lookup_of_a_model_times_out(hub):
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        words = run_python(
            "from qdrant_lir.encoding import sources; sources.LOOKUP_TIMEOUT_SECONDS = 0.1\n"
            "try: sources.resolve_hub_model('tests/small')\n"
            "except sources.ModelError as error: print(error)",
            HF_ENDPOINT=f"http://127.0.0.1:{silent_server.getsockname()[1]}",
        )
    assert words[:2] == ["Network", "error:"]


def test_telemetry_is_disabled_in_libraries_that_were_imported_first():
    # ORT_DISABLE_TELEMETRY is inherited, so that this test sends nothing.
    assert run_python(
        "import onnxruntime; from huggingface_hub import constants;"
        "onnxruntime.disable_telemetry_events = lambda: print('disabled');"
        "print(constants.HF_HUB_DISABLE_TELEMETRY); import qdrant_lir;"
        "print(bool(constants.HF_HUB_DISABLE_TELEMETRY))",
        HF_HUB_DISABLE_TELEMETRY="0",
    ) == ["False", "disabled", "True"]
