import contextlib

import pytest

from tests.storage.steps import Steps


@pytest.fixture
async def open_store(new_database, clock):  # asked for so that stores close before their database
    async with contextlib.AsyncExitStack() as stack:

        async def open_one(database):
            store = await Steps.open(database.url, clock)
            stack.push_async_callback(store.close)
            return store

        yield open_one


@pytest.fixture
async def store(open_store, database):
    return await open_store(database)
