"""A mail server and a web server on loopback, standing in for real services in the demo."""

import asyncio
import base64
import email
import email.policy
import hmac
import json
import secrets
import time

from aiohttp import web
from aiosmtpd.smtp import SMTP


class MailServer:
    """While `is_down`, it turns every sender away."""

    def __init__(self):
        self.mails = []
        self.is_down = False

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(
            lambda: SMTP(self, hostname="localhost"), "127.0.0.1", 0
        )
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def handle_MAIL(self, server, session, envelope, address, options):
        if self.is_down:
            return "421 4.3.2 Service not available"
        envelope.mail_from = address
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


class WebhookServer:
    """Takes every request, but hangs up without answering."""

    def __init__(self):
        self.payloads = {}
        self._key = secrets.token_bytes(32)
        self.signing_secret = "whsec_" + base64.b64encode(self._key).decode()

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

    def delivery_report(self):
        """The body and the headers of a report on all that it took, signed by Standard Webhooks."""
        body = json.dumps([{"queue_id": key, "delivery": "delivered"} for key in self.payloads])
        report_id, timestamp = secrets.token_hex(8), str(int(time.time()))
        digest = hmac.digest(self._key, f"{report_id}.{timestamp}.{body}".encode(), "sha256")
        return body.encode(), {
            "webhook-id": report_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": "v1," + base64.b64encode(digest).decode(),
        }

    async def _receive(self, request):
        self.payloads.setdefault(request.headers["Reach-Id"], []).append(await request.json())
        request.transport.close()
        return web.Response(status=204)
