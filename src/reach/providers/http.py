"""The base of HTTP providers. A service adds two methods: `build` a request and `read` a reply."""

import asyncio
import math
import time
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import aiohttp
from yarl import URL

from reach.model.message import Message
from reach.model.outcome import Indeterminate, NotSent, Outcome
from reach.providers.base import Provider, S, Transmission
from reach.providers.http_messages import (
    JSON_HEADERS,
    Endpoint,
    HttpReply,
    HttpRequest,
    HttpUrl,
    code_reason,
    endpoint_url,
    exact_url,
)
from reach.providers.network import EARLY, connect_failure, tls_context

__all__ = [
    "JSON_HEADERS",
    "Endpoint",
    "HttpProvider",
    "HttpReply",
    "HttpRequest",
    "HttpUrl",
    "code_reason",
    "endpoint_url",
    "exact_url",
]

MAX_REPLY_BYTES = 64 * 1024
# A request that meets the server's close of an idle connection is in doubt, so close first.
# gunicorn waits 2 s, uvicorn and Node 5 s.
KEEP_ALIVE_SECONDS = 1.0


class HttpProvider(Provider[S]):
    """Makes exactly one request an attempt, and tells "never connected" from "may have arrived"."""

    method = "POST"

    def __init__(self, settings: S, url: URL, ca_file: str | None = None) -> None:
        """`url` comes from `exact_url` or `endpoint_url`."""
        super().__init__(settings)
        self.url = url
        self._tls = tls_context(settings.name, ca_file) if url.scheme == "https" else None
        self._session: aiohttp.ClientSession | None = None

    @abstractmethod
    def build(self, message: Message, delivery_id: str) -> HttpRequest:
        """The request for one attempt."""

    @abstractmethod
    def read(self, reply: HttpReply) -> Outcome:
        """Judge a 2xx or 4xx reply; end with `reply.failure()`. Other statuses never come here."""

    async def prepare(self, message: Message, delivery_id: str) -> Transmission | NotSent:
        return _Exchange(self, self.build(message, delivery_id))

    async def check(self) -> NotSent | None:
        """Connect and verify the certificate. Any request at all could trigger the receiver."""
        try:
            async with asyncio.timeout(self.settings.timeout / 1000 * EARLY):
                transport, _ = await asyncio.get_running_loop().create_connection(
                    asyncio.Protocol, self.url.raw_host or "", self.url.port or 0, ssl=self._tls
                )
        except OSError as error:
            return connect_failure(error, str(self.url.origin()))
        transport.abort()
        return None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _exchange(self, request: HttpRequest, seconds_left: float) -> Outcome:
        session = self._session or self._open_session()
        patience = seconds_left * EARLY
        give_up_at = time.monotonic() + patience
        try:
            response = await session.request(
                self.method,
                request.url,
                data=request.body,
                headers=request.headers,
                # Alibaba Cloud wants any Content-Type signed, so none may be added unseen.
                skip_auto_headers=None if request.body else ("Content-Type",),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(connect=patience, ceil_threshold=math.inf),
            )
        except aiohttp.ClientConnectorError as error:
            return connect_failure(error.os_error, str(self.url.origin()))
        except aiohttp.ConnectionTimeoutError as error:
            return connect_failure(error, str(self.url.origin()))
        except aiohttp.ClientResponseError:  # its status, 400, is aiohttp's and not the server's
            return Indeterminate("unreadable_reply", hint="The reply was not valid HTTP.")
        except (aiohttp.ClientError, OSError):
            return Indeterminate("connection_lost", hint="The connection closed before a reply.")
        try:
            body = await _bounded_body(response.content, give_up_at)
        finally:
            response.release()  # closes the connection if any of the body is unread
        reply = HttpReply(response.status, response.headers, body)
        return self.read(reply) if reply.status // 100 in (2, 4) else reply.failure()

    def _open_session(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, ssl=self._tls or True
            ),
            headers={"User-Agent": "Reach", "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=MAX_REPLY_BYTES,
            middlewares=() if self.method == "POST" else (_never_resend,),
        )
        return self._session


@dataclass(slots=True)
class _Exchange(Transmission):
    provider: HttpProvider[Any]
    request: HttpRequest

    async def transmit(self, seconds_left: float) -> Outcome:
        return await self.provider._exchange(self.request, seconds_left)


async def _never_resend(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp silently repeats a PUT after two kinds of error, so raise them as a third."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise aiohttp.ClientConnectionError from None


async def _bounded_body(content: aiohttp.StreamReader, give_up_at: float) -> bytes:
    """The status is already known, and no trouble with the body may lose it."""
    try:
        if content.is_eof():
            body = content.read_nowait()
        else:
            body = b""
            async with asyncio.timeout(give_up_at - time.monotonic()):
                while len(body) <= MAX_REPLY_BYTES and (chunk := await content.readany()):
                    body += chunk
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        return b""
    return body if len(body) <= MAX_REPLY_BYTES else b""
