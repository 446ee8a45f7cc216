"""A webhook or mail server on loopback that can go down. It runs on the caller's event loop."""

import asyncio
import re
import time
from collections import Counter

from benchmarks.job import BODY, SENDER, SUBJECT, TO
from benchmarks.receiver import HTTP_OK, HttpSession, SmtpSession

OUTAGES = ("refused", "503", "429", "401", "timeout", "smtp-421", "smtp-535")
TIMEOUT_MS = 2000
"""No injected clock shortens a timeout, so the outage that is made of them has a short one."""

_NUMBER = re.compile(rb"number=(-?\d+);")


def numbered_body(number):
    return f"number={number};{BODY}"[: len(BODY)]


def _http_error(status):
    return f"HTTP/1.1 {status} Trouble\r\nContent-Length: 0\r\n\r\n".encode()


class _Tracked:
    """Lets the service hang up on a session."""

    def connection_made(self, transport):
        self.tally.connections.add(transport)
        super().connection_made(transport)

    def connection_lost(self, _):
        self.tally.connections.discard(self.transport)


class _Webhook(_Tracked, HttpSession):
    pass


class _MailServer(_Tracked, SmtpSession):
    def reply_to(self, command):
        outage = self.tally.is_down and self.tally.outage
        if outage == "smtp-421" and command in (b"EHLO", b"HELO", b"MAIL"):
            self.tally.tries_while_down += 1
            asyncio.get_running_loop().call_soon(self.transport.close)
            return b"421 4.3.2 Service not available\r\n"
        if outage == "smtp-535" and command == b"MAIL":  # a session from before the outage
            return b"530 5.7.0 Authentication required\r\n"
        if command == b"AUTH":
            return b"535 5.7.8 Bad credentials\r\n" if outage else b"235 Welcome\r\n"
        if command == b"EHLO":
            return b"250-localhost\r\n250-AUTH PLAIN\r\n250 8BITMIME\r\n"
        return super().reply_to(command)


class FailingService:
    """It goes down once it has accepted `fails_after` messages, and stays so until `recover`.

    A message with a negative number always gets a 500. `delay` is in seconds.
    """

    http_reply = HTTP_OK

    def __init__(self, outage="503", *, fails_after=None, delay=0):
        self.outage, self.is_down = outage, False
        self.arrivals = Counter()
        """How often each number's content came, whatever the answer was."""
        self.accepted_at = {}
        self.tries_while_down = 0
        """Webhooks that it failed, and mail sessions that it turned away with 421."""
        self.connections = set()
        self._fails_after, self._delay = fails_after, delay
        self._is_mail = outage.startswith("smtp")
        self._port = 0

    async def __aenter__(self):
        await self._listen()
        return self

    async def __aexit__(self, *_):
        self._hang_up()

    @property
    def provider(self):
        """Everything that bears on pausing and retries is left at its default."""
        if self._is_mail:
            account = {"from": SENDER, "user": "shop", "pass": "secret"}
            account |= {"secure": False, "require_tls": False}
            where = {"type": "smtp", "host": "127.0.0.1", "port": self._port, **account}
        else:
            where = {"type": "api", "url": f"http://127.0.0.1:{self._port}/hook"}
        timeout = {"timeout": TIMEOUT_MS} if self.outage == "timeout" else {}
        return {"name": self.outage, **where, **timeout}

    @property
    def twice(self):
        return sum(count > 1 for count in self.arrivals.values())

    def messages(self, numbers):
        fields = {"provider": self.outage, "to": TO, "subject": SUBJECT}
        return (fields | {"body": numbered_body(n)} for n in numbers)

    async def recover(self):
        if self.is_down and self.outage == "refused":
            await self._listen()
        self.is_down, self._fails_after = False, None

    def arrive(self, content, transport, reply):
        number = int(_NUMBER.search(content)[1])
        self.arrivals[number] += 1
        if number < 0:
            reply = _http_error(500)
        elif self.is_down and not self._is_mail:
            self.tries_while_down += 1
            reply = _http_error(self.outage) if self.outage.isdigit() else b""
        else:
            self.accepted_at[number] = time.monotonic()
        if self._delay:
            asyncio.get_running_loop().call_later(self._delay, self._answer, transport, reply)
        else:
            self._answer(transport, reply)
        if not self.is_down and len(self.accepted_at) == self._fails_after:
            self.is_down = True
            if self.outage == "refused":
                self._hang_up()

    def _answer(self, transport, reply):
        if not transport.is_closing():
            transport.write(reply)

    async def _listen(self):
        session = _MailServer if self._is_mail else _Webhook
        self._server = await asyncio.get_running_loop().create_server(
            lambda: session(self), "127.0.0.1", self._port, backlog=2048
        )
        self._port = self._server.sockets[0].getsockname()[1]

    def _hang_up(self):
        self._server.close()
        for transport in list(self.connections):
            transport.close()
