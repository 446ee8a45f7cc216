"""Queue a mail and two webhooks in SQLite, and watch a worker deliver them. Run: make demo

To use it for real, point the providers in `configuration` at your own services.
"""

import asyncio
import tempfile

from receivers import MailServer, WebhookServer

from reach import AsyncReach, Status


def configuration(directory, smtp_port, webhook_url):
    """The same keys can be written in a reach.toml."""
    return {
        "database": f"sqlite:///{directory}/reach.db",
        "providers": [
            {
                "name": "email",
                "type": "smtp",
                "host": "127.0.0.1",
                "port": smtp_port,
                "secure": False,
                "from": "Shop <noreply@example.com>",
            },
            {"name": "webhook", "type": "api", "url": webhook_url},
        ],
        "templates": [
            {
                "name": "welcome",
                "provider": "email",
                "subject": "Welcome, {userName}",
                "body": "Hello {userName}, your account is ready.",
            }
        ],
        "queue": {"retry_delay_ms": 1000},  # the default is a minute
    }


async def queue_messages(reach):
    """Return each message's name by its queue id."""
    messages = {
        "welcome mail": {
            "to": "mei@example.com",
            "template": "welcome",
            "vars": {"userName": "Mei"},
        },
        "signup webhook": {"to": "sales", "provider": "webhook", "body": "Mei signed up"},
        "invoice webhook": {"to": "billing", "provider": "webhook", "body": "Invoice 1042 is due"},
    }
    names = {}
    for name, message in messages.items():
        # Once `enqueue` has succeeded, the message is committed and would survive a crash.
        receipt = (await reach.enqueue(**message)).unwrap()
        names[receipt.queue_id] = name
        print(f"   {name:16} {receipt.queue_id}")
    return names


async def watch_deliveries(events, names):
    unfinished = set(names)
    while unfinished:
        entry = await asyncio.wait_for(events.get(), timeout=60)
        if entry.status == Status.PENDING:
            outcome = f"failed ({entry.last_failure}) before any content left: will be retried"
        elif entry.status == Status.UNKNOWN:
            outcome = f"unknown ({entry.last_failure}): it may have arrived, so it is not resent"
        else:
            outcome = entry.status
        print(f"   {names[entry.queue_id]:16} attempt {entry.attempt_count} {outcome}")
        if entry.status != Status.PENDING:
            unfinished.remove(entry.queue_id)


async def review_unknown(reach, names, webhooks):
    """What an operator does: look in the service's own records, then say what happened."""
    for entry in (await reach.queue.list(status="unknown")).unwrap():
        arrived = any(payload["to"] == "billing" for payload in webhooks.payloads)
        verdict = "sent" if arrived else "discarded"
        resolved = (await reach.queue.resolve_unknown(entry.queue_id, status=verdict)).unwrap()
        found = "is" if arrived else "is not"
        print(f"   {names[entry.queue_id]:16} {found} in them: resolved as {resolved.status}")


async def main(directory):
    events = asyncio.Queue()
    async with MailServer() as mail_server, WebhookServer() as webhooks:
        config = configuration(directory, mail_server.port, webhooks.url)
        # Without `worker=False`, delivery would start at once in the background.
        async with AsyncReach(config, worker=False, on_event=events.put) as reach:
            print("1. Queue three messages in SQLite")
            names = await queue_messages(reach)

            print("\n2. A worker delivers them over SMTP and HTTP")
            (await reach.worker.start()).unwrap()
            await watch_deliveries(events, names)
            (await reach.worker.stop()).unwrap()

            print("\n3. Check the receiver's records for what is unknown")
            await review_unknown(reach, names, webhooks)
            counts = (await reach.queue.stats()).unwrap()

    print("\n4. What arrived")
    for mail in mail_server.mails:
        print(f"   mail to {mail['To']}: {mail['Subject']} | {mail.get_content().strip()}")
    for payload in webhooks.payloads:
        print(f"   webhook to {payload['to']}: {payload['body']}")
    print("\nThe queue:", ", ".join(f"{n} {status}" for status, n in counts.items() if n))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(main(directory))
