"""An aiohttp loop with no database, and the sender that the async peers' jobs use."""

import asyncio
import contextlib
import json

import aiohttp

from benchmarks.job import BODY, TO

PAYLOAD = json.dumps({"to": TO, "body": BODY}).encode()
HEADERS = {"Content-Type": "application/json"}


@contextlib.asynccontextmanager
async def poster(job):
    connector = aiohttp.TCPConnector(limit=job.in_flight)
    async with aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), headers=HEADERS
    ) as session:

        async def post(payload):
            async with session.post(job.url, data=payload) as response:
                response.raise_for_status()

        yield post


def fill(job):
    """There is no queue."""


async def drain(job):
    messages = iter(range(job.count))
    async with poster(job) as post:

        async def sender():
            for _ in messages:
                await post(PAYLOAD)

        with job.timed():
            await asyncio.gather(*(sender() for _ in range(job.tuning["tasks"])))
