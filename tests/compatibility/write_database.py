"""Writes a database with every kind of row, to be committed when a release changes the schema.

    python -m tests.compatibility.write_database

A committed database is never written again: it stands for what users have on their disks.
"""

import sqlite3
from datetime import UTC, datetime, timedelta
from pathlib import Path

from reach import Attachment, Clock, Reach
from reach.storage.schema import VERSION
from tests.support.http_receiver import DROP, HttpReceiver, Reply
from tests.support.smtp_receiver import SmtpReceiver

WRITTEN_AT = datetime(2026, 12, 25, 12, tzinfo=UTC)
TEMPLATE = {
    "name": "invoice",
    "provider": "email",
    "engine": "jinja",
    "subject": "Invoice {{ number }}",
    "body": "Total: {{ total }}",
    "html": "<b>{{ total }}</b>",
    "locales": {"zh": {"body": "总计：{{ total }}"}},
    "priority": 3,
    "expires_in": "3650d",
}


def configuration(path, http, smtp):
    return {
        "database": f"sqlite:///{path}",
        "providers": [http.provider(trust_refusals=True, rate_limit="100/m"), smtp.provider()],
    }


def write(path):
    with HttpReceiver() as http, SmtpReceiver() as smtp:
        quiet = {"enabled": True, "strategy": "delay", "start": "20:00", "end": "22:00"}
        config = configuration(path, http, smtp) | {"dnd": quiet | {"timezone": "UTC"}}
        with Reach(config, worker=False, clock=Clock(at=WRITTEN_AT)) as reach:

            def webhook(body, **controls):
                return reach.enqueue(provider="webhook", to="ops", body=body, **controls).unwrap()

            replies = {"sent": Reply(200), "unknown": DROP, "dead": Reply(400), "retry": Reply(429)}
            for body, reply in replies.items():
                http.script(reply)
                webhook(body, dedupe_key=body)
                reach.worker.drain().unwrap()
            reach.queue.cancel(webhook("discarded", sensitive=True).queue_id).unwrap()
            webhook("held", timezone="Asia/Shanghai", batch="news", extra={"kind": ["a", 1]})
            webhook("later", send_at=WRITTEN_AT + timedelta(hours=1))
            webhook("falls back", fallback=[{"provider": "email", "to": "bo@example.com"}])
            reach.templates.save(TEMPLATE).unwrap()
            reach.enqueue(
                to="mei@example.com",
                template="invoice",
                vars={"number": 7, "total": "¥9"},
                locale="zh-CN",
                urgent=True,
                cc="books@example.com",
                headers={"X-Order": "7"},
                attachments=[Attachment("7.pdf", b"%PDF\x00\xff")],
            ).unwrap()
    connection = sqlite3.connect(path)
    connection.execute("VACUUM")
    connection.close()


if __name__ == "__main__":
    target = Path(__file__).with_name(f"schema_{VERSION}.sqlite")
    if target.exists():
        raise SystemExit(f"{target.name} exists, and must stay as it is.")
    write(target)
