"""`notify`, and `enqueue_many` of the very messages that it makes."""

import json
import resource

from benchmarks.contenders.reach import WEBHOOK, settings
from benchmarks.job import BODY
from reach import AsyncReach

LINKS = {"base_url": "https://example.com", "secrets": ["the-benchmark-link-secret"]}
TEXT = {"subject": "{author} commented", "body": "Hello {name}. " + BODY}
TEMPLATES = [
    {"name": "bell", "provider": "inbox", **TEXT, "extra": {"url": "/posts/{post}"}},
    {"name": "mail", "provider": "email", **TEXT},
]
COMMENT = {"author": "Bo", "post": "7"}


def _client(job):
    config = settings(job) | {"links": LINKS, "templates": TEMPLATES, "topics": [{"name": "t"}]}
    config["providers"].append({"name": "inbox", "type": "inbox"})
    steps = [{"template": "bell"}, {"template": "mail", "delay": "5m", "unless_seen": True}]
    config["notifications"] = [{"name": "comment", "topic": "t", "steps": steps}]
    return AsyncReach(config, worker=False)


def _people(job):
    for n in range(job.count // 2):
        yield {"id": f"user-{n}", "email": f"user{n}@example.com", "vars": {"name": f"User {n}"}}


async def fill(job):
    async with _client(job) as client:
        assert all((await client.recipients.save_many(_people(job))).unwrap())


async def _notify(client, job):
    ids = (f"user-{n}" for n in range(job.count // 2))
    results = (await client.notify("comment", ids, COMMENT)).unwrap()
    assert sum(1 for each in results if each.queue_id) == job.count // 2 * 2


async def notify(job):
    async with _client(job) as client:
        with job.timed():
            await _notify(client, job)


async def peak(job):
    async with _client(job) as client:
        await _notify(client, job)
    print(json.dumps(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000))


async def _enqueue(job, messages):
    async with _client(job) as client:
        with job.timed():
            assert all((await client.enqueue_many(messages)).unwrap())


async def enqueue_same(job):
    await _enqueue(
        job,
        (
            {"to": to, "template": template, "topic": "t", "vars": person["vars"] | COMMENT}
            for person in _people(job)
            for template, to in (("bell", person["id"]), ("mail", person["email"]))
        ),
    )


async def enqueue_plain(job):
    await _enqueue(job, (dict(WEBHOOK) for _ in range(job.count)))
