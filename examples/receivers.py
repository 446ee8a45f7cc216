"""A mail server and a web server on loopback, standing in for real services in the demo.

Each misbehaves once, in a way that real ones do.
"""

import asyncio
import email
import email.policy

from aiohttp import web
from aiosmtpd.smtp import SMTP


class MailServer:
    """Answers "try again later" the first time, as a greylisting server does."""

    def __init__(self):
        self.mails = []
        self._greylisted = False

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(
            lambda: SMTP(self, hostname="localhost"), "127.0.0.1", 0
        )
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not self._greylisted:
            self._greylisted = True
            return "451 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


class WebhookServer:
    """Takes every request, but hangs up without answering those for `billing`."""

    def __init__(self):
        self.payloads = []

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/hook", self._receive)
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/hook"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _receive(self, request):
        payload = await request.json()
        self.payloads.append(payload)
        if payload["to"] == "billing":
            request.transport.close()
        return web.Response(status=204)
