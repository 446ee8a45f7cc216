"""The same outage for Reach and for the peers, each at its documented retry settings."""

import asyncio
import logging
from datetime import timedelta

import uvloop

from benchmarks.failing_service import FailingService
from benchmarks.job import Job
from benchmarks.outage import through_outage

SPANS = {"10 minutes": timedelta(minutes=10), "2 hours": timedelta(hours=2)}


async def _reach(service, database, count, span):
    ended, _ = await through_outage(service, database, count, span)
    return ended["unknown"] + ended["dead"]


async def _pgqueuer(service, database, count, span):
    """Its retries end within a minute, so it runs on the real clock."""
    job = Job(count, database.url, url=service.provider["url"])
    await asyncio.to_thread(job.run, "pgqueuer.fill_numbered")
    await asyncio.wait_for(asyncio.to_thread(job.run, "pgqueuer.retry"), span.total_seconds())
    await service.recover()
    await asyncio.to_thread(job.run, "pgqueuer.retry")
    return database.execute("SELECT count(*) FROM pgqueuer WHERE status = 'failed'")[0][0]


async def _post_office(service, database, count, span):
    """Time passes by bringing the scheduled retries forward."""
    job = Job(count, database.url, smtp_port=service.provider["port"])
    job.tuning = {"batch": 100, "threads": 5, "processes": 1, "retries": 4}
    waiting = "FROM post_office_email WHERE status IN (2, 3)"
    await asyncio.to_thread(job.run, "post_office.fill_numbered")
    elapsed, interval = timedelta(), timedelta(minutes=15)
    while database.execute(f"SELECT 1 {waiting} LIMIT 1"):
        if elapsed >= span:
            await service.recover()
        await asyncio.to_thread(job.run, "post_office.drain_mail")
        forward = "UPDATE post_office_email SET scheduled_time = scheduled_time - :interval"
        database.execute(forward, {"interval": interval})
        elapsed += interval
    return database.execute("SELECT count(*) FROM post_office_email WHERE status = 1")[0][0]


async def _run(contender, kind, database, count, span):
    async with FailingService(kind, fails_after=count // 10) as service:
        left = await contender(service, database, count, span)
    figures = (len(service.accepted_at), service.twice, left, service.tries_while_down)
    return [f"{figure:,}" for figure in figures]


def beside_peers(lab):
    count = lab.scaled(2000)
    yield "Outage", "Queue", "Delivered", "Came twice", "Left for a person", "Tries while down"
    logging.getLogger("reach").setLevel(logging.ERROR)
    races = [
        ("503", "PGQueuer", _pgqueuer, ["10 minutes"]),
        ("timeout", "PGQueuer", _pgqueuer, ["10 minutes"]),
        ("smtp-421", "django-post-office", _post_office, SPANS),
    ]
    for kind, peer, run_peer, spans in races:
        for span in spans:
            for name, contender in (("Reach", _reach), (peer, run_peer)):
                with lab.database("postgres") as database:
                    figures = uvloop.run(_run(contender, kind, database, count, SPANS[span]))
                yield f"`{kind}`, {span}", name, *figures


TABLES = {"outage-peers": beside_peers}
