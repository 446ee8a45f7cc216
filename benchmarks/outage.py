"""What a provider's trouble costs: an hour's outage, messages that it chokes on, the restart."""

import asyncio
import contextlib
import logging
import random
import statistics
import subprocess
import sys
import time
from bisect import bisect_left
from collections import Counter
from datetime import UTC, datetime, timedelta

import uvloop

from benchmarks.failing_service import OUTAGES, FailingService
from benchmarks.lab import settle
from benchmarks.scale import config_file, worker_command
from reach import AsyncReach, Clock

WORKERS = 4
_DEFAULT_CONCURRENCY, _DEFAULT_PAUSE_AFTER = 16, 5
_HOUR_MS = 3_600_000
_RATE_WINDOW_SECONDS = 0.4
_FULL_RATE = 0.9


def most_in_doubt(probes, workers=WORKERS):
    """The documented bound, for default settings."""
    return workers * (2 * _DEFAULT_CONCURRENCY + _DEFAULT_PAUSE_AFTER) + probes


def failed_probes(database):
    return dict(database.execute("SELECT provider, failed_probes FROM hai_reach_provider"))


def config_for(database, *services):
    return {"database": database.url, "providers": [service.provider for service in services]}


async def fill(client, service, numbers):
    assert all((await client.enqueue_many(service.messages(numbers))).unwrap())


async def until(condition, seconds=120):
    """Wait without blocking the services, which share this event loop."""
    async with asyncio.timeout(seconds):
        while not await asyncio.to_thread(condition):
            await asyncio.sleep(0.05)


async def resend_all(config):
    with config_file(config) as path:
        command = [sys.executable, "-m", "reach", "queue", "resend", "--all", "--yes"]
        await asyncio.to_thread(
            subprocess.run, [*command, "--config", path], check=True, stdout=subprocess.PIPE
        )


def outages(lab, kinds=OUTAGES):
    yield (
        "An hour of",
        "Queued",
        "Delivered unaided",
        "Twice",
        "`dead`",
        "`unknown`",
        "Bound",
        "Failed probes",
        "Missing after `resend --all`",
    )
    logging.getLogger("reach").setLevel(logging.ERROR)
    for kind in kinds:
        with lab.database("postgres") as database:
            yield uvloop.run(_hour_of(kind, database, lab.scaled(100_000)))


async def through_outage(service, database, count, span, afterwards=None):
    """The counts by status once the service is back, and the probes that failed.

    `afterwards` is then called with the configuration, and what it queues is delivered too.
    """
    clock, config = Clock(at=datetime.now(UTC)), config_for(database, service)
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        nodes = [await enter(AsyncReach(config, worker=False, clock=clock)) for _ in range(WORKERS)]
        await fill(nodes[0], service, range(count))
        settle(database)
        for node in nodes:
            (await node.worker.start()).unwrap()

        async def work_for(span_ms):
            """The clock jumps to each probe, and otherwise by a minute, until nothing waits."""
            end = clock.now_ms() + span_ms
            while clock.now_ms() < end:
                drains = await asyncio.gather(*(node.worker.drain() for node in nodes))
                if any(n for each in drains for key, n in each.unwrap().items() if key != "paused"):
                    continue  # one worker's results may have given another more to do
                [provider] = (await nodes[0].providers.list()).unwrap()
                if not provider.backlog:
                    return
                then = min(provider.next_probe_at or clock.now_ms() + 60_000, end)
                clock.advance(timedelta(milliseconds=max(0, then - clock.now_ms())))

        await work_for(span // timedelta(milliseconds=1))
        if not service.is_down:
            raise RuntimeError("The service never got the messages that come before its outage")
        probes = failed_probes(database).get(service.outage, 0)
        await service.recover()
        await work_for(_HOUR_MS)
        ended = Counter((await nodes[0].queue.stats()).unwrap())
        if afterwards:
            await afterwards(config)
            await work_for(_HOUR_MS)
    return ended, probes


async def _hour_of(kind, database, count):
    delivered = twice = 0

    async def count_and_resend(config):
        nonlocal delivered, twice
        delivered, twice = len(service.accepted_at), service.twice
        await resend_all(config)

    async with FailingService(kind, fails_after=count // 10) as service:
        hour = timedelta(hours=1)
        ended, probes = await through_outage(service, database, count, hour, count_and_resend)
    return (
        kind,
        f"{count:,}",
        f"{delivered:,} (**{delivered / count:.2%}**)",
        twice,
        ended["dead"],
        ended["unknown"],
        most_in_doubt(probes),
        probes,
        count - len(service.accepted_at),
    )


@contextlib.asynccontextmanager
async def _delivering(database, service, numbers):
    """Real workers, let loose on the whole queue at once. Gives the time of that."""
    async with service, AsyncReach(config_for(database, service), worker=False) as client:
        config = config_for(database, service)
        (await client.providers.pause(service.outage)).unwrap()
        await fill(client, service, numbers)
        settle(database)
        with contextlib.ExitStack() as workers:
            for _ in range(WORKERS):
                workers.enter_context(worker_command(config, stderr=subprocess.DEVNULL))
            await until(lambda: len(database.execute("SELECT 1 FROM hai_reach_worker")) == WORKERS)
            (await client.providers.resume(service.outage)).unwrap()
            yield time.monotonic()
            await asyncio.to_thread(workers.close)  # they wait for the service's last answers


def choking_orders(good, bad):
    """The numbers to queue, for each place that the bad messages can have."""
    ahead = list(range(-bad, good))
    return {"ahead": ahead, "mixed in": random.Random(1).sample(ahead, len(ahead))}


def choke(lab):
    yield "Messages that always get a 500", "The last good one arrives after", "Delay"
    logging.getLogger("reach").setLevel(logging.ERROR)
    good, bad = lab.scaled(10_000), lab.scaled(1000)

    async def deliver(database, numbers):
        service = FailingService()
        async with _delivering(database, service, numbers) as started:
            await until(lambda: len(service.accepted_at) == good, 600)
        return max(service.accepted_at.values()) - started

    def trial(numbers):
        with lab.database("postgres") as database:
            return uvloop.run(deliver(database, numbers))

    orders = {f"{bad:,} {place}": order for place, order in choking_orders(good, bad).items()}
    orders = {f"None, among {good:,}": range(good)} | orders
    runs = lab.interleave(*(lambda order=order: trial(order) for order in orders.values()))
    medians = [statistics.median(seconds) for seconds in runs]
    for title, seconds in zip(orders, medians, strict=True):
        yield title, f"{seconds:.1f} s", f"**{seconds - medians[0]:.1f} s**"


def recovery(lab):
    yield "The receiver takes", "Rate before the outage", "Back at 90% of it after", "Slowest round"
    logging.getLogger("reach").setLevel(logging.ERROR)
    for delay in (0.05, 0.2):
        runs = []
        for _ in range(lab.pairs):
            with lab.database("postgres") as database:
                runs.append(uvloop.run(_restart(database, delay)))
        rates, seconds = zip(*runs, strict=True)
        yield (
            f"{delay * 1000:.0f} ms",
            f"{statistics.median(rates):,.0f}/s",
            f"**{statistics.median(seconds):.2f} s**",
            f"{max(seconds):.2f} s",
        )


async def _restart(database, delay):
    """The healthy rate, and the seconds from the successful probe's answer until it is back."""
    ceiling = int(WORKERS * _DEFAULT_CONCURRENCY / delay)
    healthy = 4 * ceiling
    service = FailingService(fails_after=healthy, delay=delay)
    async with _delivering(database, service, range(9 * ceiling)):
        await until(lambda: failed_probes(database).get(service.outage))
        await service.recover()
        await until(lambda: len(service.accepted_at) >= 8 * ceiling)
    times = sorted(service.accepted_at.values())
    before, after = times[healthy // 2 : healthy], times[healthy:]  # the first half warms up
    rate = len(before) / (before[-1] - before[0])
    for index, start in enumerate(after):
        in_window = bisect_left(after, start + _RATE_WINDOW_SECONDS) - index
        if in_window >= _FULL_RATE * rate * _RATE_WINDOW_SECONDS:
            return rate, max(0, start - after[0] - delay)
    return rate, float("inf")


TABLES = {"outage": outages, "choke": choke, "recovery": recovery}
