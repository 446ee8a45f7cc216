"""The applications: processes that queue messages and write down what they were told."""

import asyncio
import contextlib
import os
import pwd
import resource
from pathlib import Path

from chaos.ledger import Receipt, append_records, now
from chaos.nodes import shift_clock
from chaos.workload import fields_of, kind_of, name_of
from reach import AsyncReach, Reach

PRODUCERS = 2
_ROUND = 100


def produce(index, seed, config, allowed, reached, done, ledger_path):
    """Queue this producer's share of the first `allowed.value` messages, until `done`."""
    if index:
        shift_clock(-3600)
    asyncio.run(_produce(index, seed, config, allowed, reached, done, ledger_path))


async def _produce(index, seed, config, allowed, reached, done, ledger_path):
    async with AsyncReach(config, worker=False) as client:
        while not done.value or reached[index] < allowed.value:
            numbers = range(reached[index], min(allowed.value, reached[index] + _ROUND))
            names = [
                name
                for number in numbers
                if kind_of(name := name_of(seed, number)) == "repeated"
                or number % PRODUCERS == index
            ]
            attempts = await asyncio.gather(*(_enqueue(client, name) for name in names))
            append_records(ledger_path, [receipt for each in attempts for receipt in each])
            reached[index] += len(numbers)
            await asyncio.sleep(0.02)


async def _enqueue(client, name):
    """Try again only where that is promised to be safe."""
    receipts = []
    while True:
        receipts.append(last := _receipt(name, await client.enqueue(**fields_of(name))))
        if last.queue_id or (last.maybe_stored and kind_of(name) != "repeated"):
            return receipts
        await asyncio.sleep(0.3)


def enqueue_once(names, config, ledger_path):
    with Reach(config, worker=False) as client:
        append_records(ledger_path, _enqueue_each(client, names))


def enqueue_on_full_disk(names, config, ledger_path):
    """All but the last name meet a disk that takes no more. That one shows the recovery."""
    with Reach(config, worker=False) as client:
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
        receipts = _enqueue_each(client, names[:-1])
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        append_records(ledger_path, receipts + _enqueue_each(client, names[-1:]))


def enqueue_on_read_only_file(names, config, ledger_path):
    """The same for a file that this process may only read."""
    with Reach(config, worker=False) as client:
        client.queue.stats()  # loads every module while they can all still be read
    with contextlib.ExitStack() as stack:
        with _read_only(Path(config["database"].removeprefix("sqlite:///"))):
            client = stack.enter_context(Reach(config, worker=False))
            receipts = _enqueue_each(client, names[:-1])
        append_records(ledger_path, receipts + _enqueue_each(client, names[-1:]))


@contextlib.contextmanager
def _read_only(database):
    user, files = os.geteuid(), list(database.parent.glob(f"{database.name}*"))
    for file in files:
        file.chmod(0o444)
    os.seteuid(user or pwd.getpwnam("nobody").pw_uid)  # root may write to any file
    try:
        yield
    finally:
        os.seteuid(user)
        for file in files:
            file.chmod(0o600)


def _enqueue_each(client, names):
    return [_receipt(name, client.enqueue(**fields_of(name))) for name in names]


def _receipt(name, result):
    if result.success:
        return Receipt(name, now(), result.data.queue_id)
    return Receipt(name, now(), None, result.error.maybe_delivered)
