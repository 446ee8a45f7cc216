"""Applications that call `notify`, and people who read their inboxes and change their minds."""

import asyncio
import random
import time

import sqlalchemy as sa

from chaos.ledger import Promise, Reading, TurnedOff, append_records, now
from chaos.witness import Witness
from chaos.workload import NOTIFICATION, PEOPLE, address_for, person_of
from reach import AsyncReach, Reach

NOTIFIERS = 2
_MESSAGES_PER_CALL = 20
_SHARED_EVERY = 5  # both notifiers make these calls, under one dedupe key
_ROUND = 8  # its records fit in one write, which a kill cannot cut in half
_TICK_SECONDS, _TICKS_PER_CHOICE, _MOST_OFF = 0.2, 2, 2


def save_people(client):
    saved = client.recipients.save_many(
        {"id": person, "addresses": {"personal": address_for(person, "webhook")}}
        for person in PEOPLE
    )
    for each in saved.unwrap():
        each.unwrap()


def notify(index, config, allowed, done, reached, calling, ready, ledger_path):
    """`reached` moves on after a whole round, so whoever replaces this process repeats one."""
    asyncio.run(_notify(index, config, allowed, done, reached, calling, ready, ledger_path))


async def _notify(index, config, allowed, done, reached, calling, ready, ledger_path):
    async with AsyncReach(config, worker=False) as client:
        ready.value = True
        while not done.value or reached[index] < allowed.value // _MESSAGES_PER_CALL:
            end = min(allowed.value // _MESSAGES_PER_CALL, reached[index] + _ROUND)
            numbers = range(reached[index], end)
            names = [
                f"event-{n}" for n in numbers if n % NOTIFIERS == index or not n % _SHARED_EVERY
            ]
            calling[index] = len(names)
            if calls := await asyncio.gather(*(_call(client, name) for name in names)):
                append_records(ledger_path, [promise for each in calls for promise in each])
            calling[index], reached[index] = 0, end
            await asyncio.sleep(0.05)


async def _call(client, name):
    asked_at = now()
    while True:
        result = await client.notify(NOTIFICATION, person_of(name), {"name": name}, dedupe_key=name)
        if result.success:
            return [
                Promise(name, step.template, step.queue_id, step.duplicate, asked_at, now())
                for step in result.data
            ]
        await asyncio.sleep(0.3)


def behave(seed, config, database, done, ready, directory):
    """Read some items, and keep a few channels turned off, each for about a second."""
    rng, witness, off = random.Random(seed), Witness(database), []

    def begun(person, medium):
        while True:
            try:
                return witness.beginnings(address_for(person, medium))
            except sa.exc.DBAPIError:
                witness.disconnect()
                time.sleep(0.1)

    def choose(person, medium, enabled):
        while not client.preferences.set(person, medium=medium, enabled=enabled).success:
            time.sleep(0.1)

    def turn_off(channel):
        if channel not in [each[:2] for each in off]:
            start = now()
            choose(*channel, False)
            off.append((*channel, start, begun(*channel)))

    def turn_on():
        person, medium, start, begun_by_then = off.pop(0)
        begun_while_off = begun(person, medium) - begun_by_then
        choose(person, medium, rng.choice([True, None]))
        record = TurnedOff(person, medium, start, now(), begun_while_off)
        append_records(directory / "turned-off.jsonl", [record])

    def read(person):
        unread = client.inbox.list(person, unread=True, limit=1)
        if items := unread.data if unread.success else []:
            append_records(directory / "readings.jsonl", [Reading(i.body, now()) for i in items])
            client.inbox.mark_read(person, [item.id for item in items])

    with Reach(config, worker=False) as client:
        ready.value = True
        while not done.value:
            for _ in range(_TICKS_PER_CHOICE):
                time.sleep(_TICK_SECONDS)
                read(rng.choice(PEOPLE))
            if len(off) == _MOST_OFF:
                turn_on()
            turn_off((rng.choice(PEOPLE), rng.choice(["inbox", "webhook"])))
        while off:
            turn_on()
