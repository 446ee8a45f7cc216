"""Whole outages, from the first failure to the last delivery, with default settings."""

import asyncio
import contextlib
import socket
from datetime import timedelta

import pytest

from benchmarks.failing_service import OUTAGES, FailingService
from benchmarks.outage import (
    choking_orders,
    config_for,
    failed_probes,
    fill,
    most_in_doubt,
    resend_all,
    until,
)
from tests.support.shortcuts import LOG, counts, drain, enqueue_numbered
from tests.support.smtp_receiver import SmtpReceiver

pytestmark = pytest.mark.slow


@pytest.mark.needs_database("postgres")
@pytest.mark.timeout(300)
async def test_real_workers_outlast_every_kind_of_outage(
    new_database, make_async_client, worker_process
):
    database, queued, workers = new_database("postgres"), 300, 4

    def count(status, provider="%"):
        sql = f"SELECT 1 FROM {LOG} WHERE status = :status AND provider LIKE :provider"
        return len(database.execute(sql, {"status": status, "provider": provider}))

    def nothing_is_open():
        return not database.execute(
            f"SELECT 1 FROM {LOG} WHERE status IN ('pending', 'processing', 'sending') LIMIT 1"
        )

    async with contextlib.AsyncExitStack() as stack:
        services = [
            await stack.enter_async_context(FailingService(kind, fails_after=20))
            for kind in OUTAGES
        ]
        # The default would only add a minute's wait for those that failed before the pause.
        config = config_for(database, *services) | {"queue": {"retry_delay_ms": 1000}}
        client = await make_async_client(config)
        for service in services:
            await fill(client, service, range(queued))
        for _ in range(workers):
            worker_process(
                database, email=False, providers=config["providers"], queue=config["queue"]
            )

        async def end_after_a_failed_probe(service):
            await until(lambda: failed_probes(database).get(service.outage))
            probes = failed_probes(database)[service.outage]
            await service.recover()
            return probes + 1  # one more may be on its way

        probes = await asyncio.gather(*map(end_after_a_failed_probe, services))
        await until(nothing_is_open)

        for service, its_probes in zip(services, probes, strict=True):
            unknown = count("unknown", service.outage)
            assert unknown <= most_in_doubt(its_probes, workers), service.outage
            assert count("sent", service.outage) == queued - unknown, service.outage
            assert len(service.accepted_at) >= queued - unknown and not service.twice
        assert count("unknown") and not count("unknown", "smtp%")

        await resend_all(config)
        await until(nothing_is_open)
        assert [len(service.accepted_at) for service in services] == [queued] * len(services)


def test_three_mails_outlast_an_hour_of_refused_connections(node, database, clock):
    with socket.socket() as holder:  # so that no other test is given the port meanwhile
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        client = node(database, email={"port": port})
        client.worker.start().unwrap()
        enqueue_numbered(client, 3, "email")
        for _ in range(60):
            drain(client)
            clock.advance(timedelta(minutes=1))
        drain(client)
    assert counts(client) == {"pending": 3}

    with SmtpReceiver(port=port) as receiver:
        clock.advance(timedelta(minutes=5))
        drain(client)
        assert counts(client) == {"sent": 3}
        assert sorted(mail.text for mail in receiver.mails) == ["0", "1", "2"]


def test_a_thousand_unknown_mailboxes_pause_nothing(node, sqlite_database, smtp_receiver):
    client = node(sqlite_database)
    smtp_receiver.script_rcpt(*["550 5.1.1 No such user"] * 1000)
    enqueue_numbered(client, 1010, "email")
    assert drain(client) == {"dead": 1000, "sent": 10}
    assert failed_probes(sqlite_database) == {}


@pytest.mark.parametrize("place", ["ahead", "mixed in"])
async def test_a_thousand_choking_messages_delay_the_good_ones_by_under_a_minute(
    make_async_client, sqlite_database, clock, place
):
    good = 2000
    async with FailingService() as service:
        client = await make_async_client(config_for(sqlite_database, service), clock=clock)
        await fill(client, service, choking_orders(good, 1000)[place])
        (await client.worker.start()).unwrap()
        for _ in range(60):
            (await client.worker.drain()).unwrap()
            if len(service.accepted_at) == good:
                break
            clock.advance(timedelta(seconds=1))
        assert (len(service.accepted_at), service.twice) == (good, 0)


def test_one_mail_that_always_fails_delays_a_new_one_by_one_probe_at_most(
    node, database, smtp_receiver, clock
):
    client = node(database)
    client.worker.start().unwrap()
    smtp_receiver.script_data(*["451 4.3.0 Local error"] * 100)
    enqueue_numbered(client, 1, "email")
    drain(client)
    for _ in range(4 + 2):
        clock.advance(timedelta(minutes=20))
        drain(client)
    assert failed_probes(database) == {"email": 2}  # so it is the oldest message's turn
    smtp_receiver.forget_script()
    clock.advance(timedelta(seconds=1))
    client.enqueue(provider="email", to="ana@example.com", body="New").unwrap()
    tried = len(smtp_receiver.mails)
    clock.advance(timedelta(minutes=5))
    drain(client)
    assert smtp_receiver.mails[tried].text == "New"
