"""Two processes share an index, and are killed or interrupted. A dictionary is the model.

QDRANT_TEST_EXAMPLES sets the number of examples, for a longer run.
"""

import json
import multiprocessing
import os
import signal
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from qdrant_lir import Document, Files, Index

TIMEOUT_SECONDS = 120
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["qdrant_lir.index", "qdrant_lir.ingest.run", __name__])
ADDED_IDS, SYNCED_IDS = [f"a{n}" for n in range(6)], [f"s{n}" for n in range(4)]

process_numbers = st.integers(0, 1)
operations = st.one_of(
    st.tuples(st.just("add"), st.sets(st.sampled_from(ADDED_IDS), min_size=1)),
    st.tuples(st.just("delete"), st.sets(st.sampled_from(ADDED_IDS + SYNCED_IDS), min_size=1)),
    st.tuples(st.just("sync"), st.sets(st.sampled_from(SYNCED_IDS), min_size=1)),
    st.tuples(st.just("compact"), st.just(set())),
)


def build_text(version):
    """Return the text of `version`, which has one to three passages."""
    return f"The harbour log has {version} in it, as was written down. " * (1 + version % 3)


def serve_operations(directory, connection):
    """Like the command line, this closes the index and exits on KeyboardInterrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    options = {"preset": "fast", "passage_length": 16, "threads": 1}
    with suppress(KeyboardInterrupt), Index.open(directory / "index", **options) as index:
        handlers = {
            "add": lambda texts: index.add(map(Document, texts, texts.values(), strict=True)),
            "delete": lambda texts: index.delete(list(texts)),
            "sync": lambda _: index.ingest(Files(directory / "records.jsonl"), sync=True),
            "compact": lambda _: index.compact(),
            "read": lambda _: (
                {document.id: document.text for document in index.documents()},
                sorted(hit.id for hit in index.search("harbour log", 20)),
            ),
            "check": lambda _: index.check().is_sound,
        }
        connection.send("ready")
        for name, argument in iter(connection.recv, None):
            connection.send(handlers[name](argument))


class Worker:
    def __init__(self, directory):
        self.connection, child_connection = CONTEXT.Pipe()
        self.process = CONTEXT.Process(target=serve_operations, args=(directory, child_connection))
        self.process.start()
        child_connection.close()
        self.receive_result()

    def receive_result(self):
        assert self.connection.poll(TIMEOUT_SECONDS), "the process hangs"
        return self.connection.recv()

    def call(self, name, argument=None):
        self.connection.send((name, argument))
        return self.receive_result()

    def stop(self, signal_number=None):
        if signal_number:
            os.kill(self.process.pid, signal_number)
        with suppress(OSError):  # A KeyboardInterrupt in a finalizer is discarded.
            self.connection.send(None)
        self.process.join(TIMEOUT_SECONDS)
        assert self.process.exitcode is not None, "the process hangs"


def test_no_acknowledged_write_is_lost_or_undone(tmp_path):
    directories, versions = (tmp_path / str(n) for n in count()), count()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.directory = next(directories)
            self.directory.mkdir()
            self.workers = [Worker(self.directory), Worker(self.directory)]
            # By id, the texts that it may have. An interrupted write adds one. None is no document.
            self.allowed = {id: {None} for id in ADDED_IDS + SYNCED_IDS}

        def prepare_operation(self, name, ids):
            """Return by id the text that the operation leaves."""
            texts = {
                id: None if name == "delete" else build_text(next(versions)) for id in sorted(ids)
            }
            if name != "sync":
                return texts
            lines = (json.dumps({"id": id, "text": text}) + "\n" for id, text in texts.items())
            Path(self.directory, "records.jsonl").write_text("".join(lines))
            return dict.fromkeys(SYNCED_IDS) | texts

        @rule(number=process_numbers, operation=operations)
        def complete_operation(self, number, operation):
            texts = self.prepare_operation(*operation)
            self.workers[number].call(operation[0], texts)
            self.allowed |= {id: {text} for id, text in texts.items()}

        @rule(
            number=process_numbers,
            operation=operations,
            signal_number=st.sampled_from([signal.SIGKILL, signal.SIGINT]),
            delay_ms=st.integers(0, 150),
            next_operation=operations,
        )
        def interrupt_operation(self, number, operation, signal_number, delay_ms, next_operation):
            texts = self.prepare_operation(*operation)
            self.workers[number].connection.send((operation[0], texts))
            time.sleep(delay_ms / 1000)
            self.workers[number].stop(signal_number)
            for id, text in texts.items():
                self.allowed[id].add(text)
            self.complete_operation(1 - number, next_operation)  # The owner may still be busy.
            self.workers[number] = Worker(self.directory)

        @rule(number=process_numbers)
        def reopen_index(self, number):
            self.workers[number].stop()
            self.workers[number] = Worker(self.directory)

        @invariant()
        def assert_matches_model(self):
            for worker in self.workers:
                texts, found_ids = worker.call("read")
                assert all(texts.get(id) in allowed for id, allowed in self.allowed.items())
                for id, allowed in self.allowed.items():
                    assert len(allowed) > 1 or found_ids.count(id) == (id in texts)

        def teardown(self):
            try:
                assert self.workers[0].call("check")
            finally:
                for worker in self.workers:
                    worker.process.kill()
                    worker.process.join()

    example_count = int(os.environ.get("QDRANT_TEST_EXAMPLES", 2))
    run_state_machine_as_test(
        Machine,
        settings=settings(
            max_examples=example_count, stateful_step_count=12, phases=[Phase.generate]
        ),
    )
