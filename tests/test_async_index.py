import asyncio
import inspect
import threading

import pytest

from qdrant_lir import AsyncIndex, Document, Index
from tests.conftest import get_ids, make_filler


def test_async_index_has_every_method_of_index_with_its_signature():
    for_the_command_line = {"from_settings", "open_for_source", "check_at", "open_copy", "watch"}
    methods = {name for name, _ in inspect.getmembers(Index, callable) if name[0] != "_"}
    for name in methods - for_the_command_line:
        async_signature, sync_signature = (
            inspect.signature(getattr(kind, name)) for kind in (AsyncIndex, Index)
        )
        assert async_signature.parameters == sync_signature.parameters, name


async def test_async_index_matches_index_and_encodes_outside_the_event_loop(
    encoder, notes, notes_index, monkeypatch
):
    threads, encode = set(), encoder._encode_texts
    async with await AsyncIndex.open("index", encoder=encoder) as index:
        with monkeypatch.context() as patch:
            patch.setattr(
                encoder,
                "_encode_texts",
                lambda *a: threads.add(threading.get_ident()) or encode(*a),
            )
            await index.add(notes)
            found = await asyncio.gather(index.search("onions"), index.search("tides"))
        assert threads - {threading.get_ident()} == threads != set()
        assert list(map(get_ids, found)) == list(
            map(get_ids, notes_index.search_many(["onions", "tides"]))
        )
        assert [document async for document in index.documents()] == list(notes_index.documents())
        await index.tenant("acme").add(notes[:1])
        assert (await index.count(), await index.tenant("acme").count()) == (len(notes), 1)


async def test_a_cancelled_add_stops_and_leaves_the_index_consistent(encoder):
    documents = [Document(str(n), make_filler(n, 60)) for n in range(2000)]
    async with await AsyncIndex.open("index", encoder=encoder) as index:
        adding = asyncio.create_task(index.add(documents))
        while not await index.count():
            await asyncio.sleep(0.02)
        adding.cancel()
        with pytest.raises(asyncio.CancelledError):
            await adding
        assert (await index.check()).is_sound
        stored = [document async for document in index.documents()]
    assert 0 < len(stored) < len(documents)
    assert all(document == documents[int(document.id)] for document in stored)
