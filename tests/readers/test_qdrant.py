import uuid

from qdrant_client import models

from qdrant_lir.readers.qdrant import QdrantPoints
from tests.conftest import create_server_client, needs_server


@needs_server
def test_a_collection_is_read_within_the_limits_of_strict_mode():
    client, name = create_server_client(), f"test-{uuid.uuid4().hex[:8]}-strict"
    limits = models.StrictModeConfig(enabled=True, max_query_limit=4, search_allow_exact=False)
    client.create_collection(name, vectors_config={}, strict_mode_config=limits)
    try:
        points = [models.PointStruct(id=n, vector={}, payload={"text": "x"}) for n in range(10)]
        client.upsert(name, points)
        assert [document.id for document in QdrantPoints(client, name)] == list("0123456789")
    finally:
        client.delete_collection(name)
