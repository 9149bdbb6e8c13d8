"""One suite for every store."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from qdrant_lir import Document
from qdrant_lir.collection.manifest import DENSE, TOKENS
from qdrant_lir.encoding.encoder import Encoder
from qdrant_lir.errors import ModelError, StoreError
from qdrant_lir.settings import Settings
from qdrant_lir.stores.types import Point, Sparse
from tests.conftest import get_ids, make_filler

QUERY = "why does cutting onions make my eyes water"


@pytest.fixture(scope="module")
def exact_scores(notes):
    """Return the encoder, and each note's mean MaxSim and dense cosine from NumPy."""
    encoder = Encoder(Settings.load(preset="article"))
    (query,) = encoder.encode_queries([QUERY])
    passages = encoder.encode_passages([f"{note.title} {note.text}" for note in notes])
    return encoder, {
        note.id: ((query.tokens @ p.tokens.T).max(axis=1).mean(), query.dense @ p.dense)
        for note, p in zip(notes, passages, strict=True)
    }


@pytest.mark.parametrize(
    ("datatype", "tolerance"),
    [("float32", 1e-5), ("float16", 1e-3), ("uint8", 1 / 127), ("turbo4", 2e-2)],
)
def test_scores_agree_with_numpy(location, notes, exact_scores, datatype, tolerance):
    encoder, expected = exact_scores
    if (
        datatype == "turbo4"
        and location.kind in ("rest", "grpc")
        and location.client.info().version < "1.19"
    ):
        with pytest.raises(StoreError, match=r"needs Qdrant 1\.19"):
            location.open(datatype=datatype)
        return
    index = location.open(preset="article", datatype=datatype, encoder=encoder)
    index.add(notes)
    for mode in ("tokens", "rerank"):
        scores = {hit.id: hit.score for hit in index.search(QUERY, 24, mode=mode)}
        assert scores == pytest.approx(
            {id: pair[0] for id, pair in expected.items()}, abs=tolerance
        )
    scores = {hit.id: hit.score for hit in index.search(QUERY, 24, mode="dense")}
    assert scores == pytest.approx({id: pair[1] for id, pair in expected.items()}, abs=1e-5)
    nearest = sorted(expected, key=lambda id: -expected[id][1])[:5]
    assert set(get_ids(index.search(QUERY, 5, depth=5))) == set(nearest)


def test_hybrid_ranks_the_same_on_every_store(any_index, notes, notes_index):
    any_index.add(notes)
    found, expected = (index.search(QUERY, 5, depth=8) for index in (any_index, notes_index))
    assert get_ids(found) == get_ids(expected)
    assert [hit.scores["maxsim"] for hit in found] == pytest.approx(
        [h.scores["maxsim"] for h in expected], abs=1e-4
    )


def test_a_document_round_trips_unchanged(any_index):
    metadata = {"year": 2020, "a.b": {"c d": [1, 2.5, None, True]}, "none": None, "big": 2**62 + 1}
    documents = [
        Document(id, make_filler(1, 60), "Tïtle 😀", metadata) for id in ("007", "7", "NA", "a/b c")
    ]
    any_index.add(documents)
    assert sorted(any_index.documents(), key=lambda d: d.id) == documents


@pytest.mark.parametrize(
    "vectors",
    [
        {TOKENS: np.zeros((0, 128))},
        {TOKENS: np.zeros((2, 5))},
        {TOKENS: np.zeros((8192, 128))},
        {DENSE: np.full(384, np.nan)},
        {"bm25": Sparse([1, 2], [1.0])},
        {"bm25": Sparse([1, 1], [1.0, 1.0])},
        {"unknown": np.zeros(384)},
    ],
)
def test_a_malformed_point_never_reaches_the_engine(location, encoder, vectors):
    with location.open(encoder=encoder) as index, pytest.raises(StoreError, match="malformed"):
        index.store.upsert_points([Point(1, vectors, {})])
    assert location.open(encoder=encoder).store.count_points() == 0


def test_another_model_or_setting_is_refused(location, encoder):
    location.open(encoder=encoder).close()
    with pytest.raises(ModelError, match="all-MiniLM-L12-v2 is another"):
        location.open(model="sentence-transformers/all-MiniLM-L12-v2")
    with pytest.raises(ModelError, match="datatype = 'uint8', not 'float16'"):
        location.open(datatype="float16")


def test_a_newer_format_is_refused(location, encoder):
    with location.open(encoder=encoder) as index:
        index.store.write_manifest(index.store.read_manifest() | {"format": 4, "unheard of": 1})
    with pytest.raises(StoreError, match=r"format 4.*Upgrade"):
        location.open()


def test_random_operations_match_a_dictionary_model(location, encoder):
    names, runs = st.sampled_from("abcd"), iter(range(1000))
    tenants = st.sampled_from([None, "acme", "other"])
    texts = st.sampled_from(
        ["", "plain words", make_filler(2), make_filler(3, 25), make_filler(4, 45)]
    )

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.name, self.expected = f"run{next(runs)}", {None: {}, "acme": {}, "other": {}}
            self.index = location.open(self.name, encoder=encoder)

        def get_view(self, tenant):
            return self.index.tenant(tenant) if tenant else self.index

        @rule(
            tenant=tenants,
            batch=st.dictionaries(names, st.tuples(texts, st.integers(0, 1)), max_size=3),
        )
        def add(self, tenant, batch):
            documents = {
                id: Document(id, text, "", {f"k{n}": n}) for id, (text, n) in batch.items()
            }
            self.get_view(tenant).add(documents.values())
            self.expected[tenant] |= documents

        @rule(tenant=tenants, id=names)
        def delete(self, tenant, id):
            was_there = self.expected[tenant].pop(id, None) is not None
            assert self.get_view(tenant).delete([id]) == was_there

        @rule(tenant=tenants)
        def sync_to_nothing(self, tenant):
            report = self.get_view(tenant).ingest([], sync=lambda _: True)
            assert report.removed == len(self.expected[tenant])
            self.expected[tenant] = {}

        @rule()
        def compact(self):
            self.index.compact()

        @rule()
        def reopen(self):
            self.index.close()
            self.index = location.open(self.name, encoder=encoder)

        @invariant()
        def assert_matches_model(self):
            assert self.index.info()["documents"] == sum(map(len, self.expected.values()))
            for tenant, expected in self.expected.items():
                view = self.get_view(tenant)
                assert {document.id: document for document in view.documents()} == expected
                assert len(view) == len(expected)
                hits = view.search("words")
                assert sorted(get_ids(hits)) == sorted(id for id, d in expected.items() if d.text)
                assert all(expected[hit.id].text[hit.start : hit.end] == hit.text for hit in hits)

        def teardown(self):
            self.index.close()

    run_state_machine_as_test(Machine, settings=settings(max_examples=6, stateful_step_count=15))
