"""Runs an app under uvicorn, beside whatever else the process does."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from reach.model.errors import config_error

_CLOSING_SECONDS = 5


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()  # the command handles them, to stop the worker too


@asynccontextmanager
async def listening(app: ASGIApp, host: str, port: int) -> AsyncIterator[str]:
    """Serve until the block ends. It gives the URL."""
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise config_error(
            f"Cannot listen on {name}:{port}: {error.strerror}. Choose another host or port."
        ) from None
    # Connections inherit it. asyncio's own loop would not set it on this socket's.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    settings = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # a URL can hold a key that was put there by mistake
        server_header=False,
        timeout_graceful_shutdown=_CLOSING_SECONDS,
    )
    server = _Server(settings)
    with listener:
        url = f"http://{name}:{listener.getsockname()[1]}"
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield url
        finally:
            server.should_exit = True
            await serving
