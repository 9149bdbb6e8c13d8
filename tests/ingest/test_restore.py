import pytest

from qdrant_lir import Document, Files
from qdrant_lir.errors import InputError
from qdrant_lir.readers.exported import to_record
from qdrant_lir.readers.fields import DocumentMaker, Fields
from tests.conftest import write_jsonl


def write_backup(*tenants):
    records = [to_record(Document("note", f"Of {tenant}."), tenant) for tenant in tenants]
    return Files(write_jsonl("backup.jsonl", records))


def read_texts(index):
    return [document.text for document in index.documents()]


def test_each_record_is_restored_to_its_tenant(any_index):
    any_index.tenant("c").add([Document("note", "Of c.")])
    assert any_index.ingest(write_backup("a", None, "b"), sync=True).added == 3
    assert any_index.ingest(write_backup("a", None, "b"), sync=True).unchanged == 3
    assert read_texts(any_index) == ["Of None."]
    assert any_index.ingest(write_backup("a"), sync=lambda _: True).removed == 1
    for tenant in "abc":
        assert read_texts(any_index.tenant(tenant)) == [f"Of {tenant}."]


def test_an_ingest_through_a_tenant_writes_to_no_other_and_merges_none(index):
    with pytest.raises(InputError, match=r'"a" and "b".*cannot be merged'):
        index.tenant("c").add(write_backup("a", "b"))
    assert index.info()["documents"] == 0
    index.tenant("c").add(write_backup("a"))
    assert (read_texts(index.tenant("c")), read_texts(index.tenant("a"))) == (["Of a."], [])


def test_a_record_that_is_not_from_a_file_cannot_choose_its_tenant():
    record = to_record(Document("note", "Text."), "a")
    assert DocumentMaker(Fields(), "")(record, "documents.0").tenant == ""


@pytest.mark.parametrize(
    "extras",
    [
        {"sections": [[0.5, 1, "A", ""]]},
        {"sections": [[0, 2**70, "A", ""]]},
        {"sections": [[0, True, "A", ""]]},
        {"sections": [[99, 1, "A", ""]]},
        {"sections": [[0, 1]]},
        {"paged": "yes"},
        {"syntax": 1},
        {"tenant": " "},
        {"overrides": "[1]"},
        {"unknown": 1},
    ],
    ids=str,
)
def test_a_malformed_exported_record_is_an_input_error(extras):
    record = to_record(Document("note", "Text.")) | {"qdrant-lir": extras}
    with pytest.raises(InputError):
        DocumentMaker(Fields(), "")(record, "documents.0")
