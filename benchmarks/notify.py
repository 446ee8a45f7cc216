"""`notify` beside `enqueue_many`, a large inbox table, and open bells beside a drain."""

import asyncio
import contextlib
import json
import random
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import aiohttp

import reach
from benchmarks import races, serve
from benchmarks.contenders.notify import LINKS
from benchmarks.lab import call_trial, drain_trial, median_figure, settle
from tests.support.crowd import insert_inbox_items

KINDS = ("sqlite", "postgres")
BELLS, POLL_SECONDS = 500, 15
_SMALL_TABLE, _UNREAD = 1000, 50


@contextlib.contextmanager
def _with_recipients(lab, kind, people):
    with lab.database(kind) as database, lab.job(database, 2 * people) as (job, _):
        job.run("notify.fill")
        settle(database)
        yield job


def _rate(lab, kind, people, function):
    with _with_recipients(lab, kind, people) as job:
        return call_trial(f"notify.{function}", job)


def notify_rates(lab):
    people = lab.scaled(100_000)
    yield "Database", "`notify`", "The same messages", "Ratio", "Plain messages", "Ratio", "Peak"
    for kind in KINDS:
        functions = ("notify", "enqueue_same", "enqueue_plain")
        ours, *others = lab.interleave(*(partial(_rate, lab, kind, people, f) for f in functions))
        cells = [f"{median_figure(ours).value:,.0f}/s"]
        for theirs in others:
            cells += (
                f"{median_figure(theirs).value:,.0f}/s",
                races.describe_ratio(ours, theirs, "/s"),
            )
        peaks = []
        for count in (people // 10, people):
            with _with_recipients(lab, kind, count) as job:
                peaks.append(f"{job.run('notify.peak'):.0f} MB at {count:,}")
        yield kind, *cells, ", ".join(peaks)


def _settings(database):
    inbox = {"name": "inbox", "type": "inbox"}
    return {"database": database.url, "providers": [inbox], "links": LINKS}


@contextlib.contextmanager
def _inboxes(lab, kind, count, people):
    with lab.database(kind) as database, reach.Reach(_settings(database), worker=False) as client:
        insert_inbox_items(database, count, people, _UNREAD * people)
        if kind == "postgres":
            database.execute("VACUUM ANALYZE")
        yield client.inbox


def _ms(call, expected):
    started = time.perf_counter()
    found = call("0").unwrap()
    seconds = time.perf_counter() - started
    if (found if isinstance(found, int) else len(found)) != expected:
        raise RuntimeError("the inbox gave a wrong answer")
    return seconds * 1000


def inbox_reads(lab):
    count = lab.scaled(1_000_000)
    yield "Database", "Owners", "Read", f"{_SMALL_TABLE:,} items", f"{count:,} items", "Ratio"
    for kind in KINDS:
        for people in (1, max(2, count // _SMALL_TABLE)):
            with (
                _inboxes(lab, kind, _SMALL_TABLE, 1) as small,
                _inboxes(lab, kind, count, people) as large,
            ):
                for name, expected in (("list", 20), ("unread_count", _UNREAD)):
                    calls = [getattr(each, name) for each in (small, large)]
                    pairs = [[_ms(call, expected) for call in calls] for _ in range(300)]
                    few, many = map(statistics.median, zip(*pairs, strict=True))
                    times = f"{few:.2f} ms", f"{many:.2f} ms", f"{many / few:.2f}"
                    yield kind, f"{people:,}", f"`{name}`", *times


async def _ring(port, tokens, seconds, drained):
    """Each bell has a connection of its own, and asks as the component does. Gives the polls."""
    polls = 0

    async def bell(token, first_wait):
        nonlocal polls
        headers = {"Authorization": f"Bearer {token}"}
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=headers) as session:
            await asyncio.sleep(first_wait)
            while True:
                async with session.get("/inbox/unread", raise_for_status=True) as reply:
                    await reply.read()
                polls += 1
                await asyncio.sleep(seconds)

    waits = random.Random(1)
    async with asyncio.TaskGroup() as group:
        bells = [group.create_task(bell(each, waits.uniform(0, seconds))) for each in tokens]
        figure = await asyncio.to_thread(drained)
        for each in bells:
            each.cancel()
    if tokens and not polls:
        raise RuntimeError("no bell has asked")
    return figure


def _drain_beside_bells(lab, kind, seconds):
    with (
        lab.database(kind) as database,
        lab.job(database, lab.scaled(30_000)) as (job, receiver),
        tempfile.TemporaryDirectory() as directory,
    ):
        with reach.Reach(_settings(database), worker=False) as client:
            tokens = [client.inbox.token(n).unwrap() for n in range(BELLS if seconds else 0)]
        insert_inbox_items(database, 100 * BELLS, BELLS, 10 * BELLS)
        config = Path(directory, "reach.json")
        more = {"worker": {"enabled": False}, "server": {"admin_keys": [serve.KEY]}}
        config.write_text(json.dumps(_settings(database) | more))
        with serve.running("reach", "serve", "--quiet", "--config", config) as port:
            drained = partial(drain_trial, "reach", job, receiver, database)
            return asyncio.run(_ring(port, tokens, seconds, drained))


def bells(lab):
    often = POLL_SECONDS / 5
    yield (
        "Database",
        "No bells",
        *(c for s in (POLL_SECONDS, often) for c in (f"Every {s:g} s", "Ratio")),
    )
    for kind in KINDS:
        trials = (partial(_drain_beside_bells, lab, kind, s) for s in (0, POLL_SECONDS, often))
        alone, *others = lab.interleave(*trials)
        cells = [f"{median_figure(alone).value:,.0f}/s"]
        for ours in others:
            cells += f"{median_figure(ours).value:,.0f}/s", races.describe_ratio(ours, alone, "/s")
        yield kind, *cells


TABLES = {"notify": notify_rates, "inbox": inbox_reads, "bells": bells}
