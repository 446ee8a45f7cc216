"""An outage that heals, an unsubscribe, and an `unknown` that a report settles. Run: make demo

To use it for real, point the providers in `configuration` at your own services.
"""

import asyncio
import secrets
import tempfile

from receivers import MailServer, WebhookServer

from reach import AsyncReach

READERS = [f"reader{number}@example.com" for number in range(1, 21)]


def configuration(directory, mail_server, webhooks):
    """The same keys can be written in a reach.toml."""
    return {
        "database": f"sqlite:///{directory}/reach.db",
        "providers": [
            {
                "name": "email",
                "type": "smtp",
                "host": "127.0.0.1",
                "port": mail_server.port,
                "secure": False,
                "from": "Shop <news@example.com>",
                "max_probe_delay_ms": 1000,  # by default, probes slow to one in five minutes
            },
            {
                "name": "webhook",
                "type": "api",
                "url": webhooks.url,
                "signing_secret": webhooks.signing_secret,
            },
        ],
        "topics": [{"name": "news"}],
        "links": {"base_url": "https://example.com/mail", "secrets": [secrets.token_hex(32)]},
        "templates": [
            {
                "name": "news",
                "provider": "email",
                "topic": "news",
                "subject": "News for {month}",
                "body": "Here is what is new. To stop these mails: {unsubscribe_url}",
            }
        ],
        "queue": {"retry_delay_ms": 1000},  # the default is a minute
    }


async def until(question):
    """Ask again and again, since the worker delivers in the background."""
    async with asyncio.timeout(60):
        while not (answer := await question()):
            await asyncio.sleep(0.05)
    return answer


async def queue_news(reach, month):
    """Once this has returned, the messages are committed and would survive a crash."""
    mails = ({"to": to, "template": "news", "vars": {"month": month}} for to in READERS)
    return [each.unwrap() for each in (await reach.enqueue_many(mails)).unwrap()]


async def all_ended(reach):
    counts = (await reach.queue.stats()).unwrap()
    return not (counts["pending"] or counts["processing"] or counts["sending"])


async def outage(reach, mail_server):
    async def paused():
        providers = (await reach.providers.list()).unwrap()
        return next((each for each in providers if each.state == "paused"), None)

    print("1. An outage heals by itself")
    mail_server.is_down = True
    print(f"   The mail server is down. {len(await queue_news(reach, 'May'))} mails are queued.")
    provider = await until(paused)
    print(f"   Reach pauses the provider ({provider.last_failure}), so no mail runs out of tries.")
    mail_server.is_down = False
    print("   The server comes back, and Reach's next probe finds it.")
    await until(lambda: all_ended(reach))
    readers = {mail["To"] for mail in mail_server.mails}
    print(f"   {len(mail_server.mails)} mails have reached {len(readers)} readers.")


async def unsubscribe(reach, mail_server):
    print("\n2. A reader unsubscribes")
    mail, earlier = mail_server.mails[0], len(mail_server.mails)
    # The public route /u/<token> makes this call when the reader clicks.
    token = mail["List-Unsubscribe"].strip(" <>").rpartition("/")[2]
    status = (await reach.unsubscribes.add(token)).unwrap()
    print(f"   {mail['To']} uses the link in the mail, and is now {status.linked.state}.")
    receipts = await queue_news(reach, "June")
    await until(lambda: all_ended(reach))
    stopped, arrived = sum(each.suppressed for each in receipts), len(mail_server.mails) - earlier
    print(f"   Of the next {len(receipts)} mails, {stopped} is suppressed and {arrived} arrive.")


async def unknown(reach, webhooks):
    print("\n3. A delivery report settles an unknown")
    invoice = {"provider": "webhook", "to": "billing", "body": "Invoice 1042 is due"}
    queue_id = (await reach.enqueue(**invoice)).unwrap().queue_id
    await until(lambda: all_ended(reach))
    entry = (await reach.queue.get(queue_id)).unwrap()
    print(f"   A receiver hangs up: the webhook is {entry.status} ({entry.last_failure}).")
    print("   It may have arrived, so Reach does not send it again.")
    # The public route /reports/webhook makes this call when the receiver posts to it.
    (await reach.reports.receive("webhook", *webhooks.delivery_report())).unwrap()
    entry = (await reach.queue.get(queue_id)).unwrap()
    print(f"   The receiver's signed report comes: it is {entry.status} and {entry.delivery}.")
    print(f"   Copies at the receiver: {len(webhooks.payloads[queue_id])}.")


async def main(directory):
    async with (
        MailServer() as mail_server,
        WebhookServer() as webhooks,
        AsyncReach(configuration(directory, mail_server, webhooks)) as reach,
    ):
        await outage(reach, mail_server)
        await unsubscribe(reach, mail_server)
        await unknown(reach, webhooks)
        counts = (await reach.queue.stats()).unwrap()
    print("\nThe queue:", ", ".join(f"{n} {status}" for status, n in counts.items() if n))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(main(directory))
