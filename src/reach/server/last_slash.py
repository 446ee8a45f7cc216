"""Adds or drops a path's last slash. Starlette's redirect would leave a proxy's TLS and prefix."""

from urllib.parse import quote

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.routing import Match
from starlette.types import Receive, Scope, Send

from reach.server.auth.guard import route_path
from reach.server.dashboard.rendering import link


def redirect_last_slash(app: FastAPI) -> None:
    """It runs when no route matches, so routes that the caller adds later come first."""
    not_found = app.router.default

    def is_routed(path: str, scope: Scope) -> bool:
        if scope["type"] != "http" or path.startswith("//"):  # a browser takes that for a host
            return False
        scope = {**scope, "path": path, "root_path": ""}
        return any(route.matches(scope)[0] is not Match.NONE for route in app.routes)

    async def redirect(scope: Scope, receive: Receive, send: Send) -> None:
        path = route_path(scope)
        path = path.rstrip("/") if path.endswith("/") else f"{path}/"
        answer = not_found
        if is_routed(path, scope):
            query = scope["query_string"].decode("latin-1")
            answer = RedirectResponse(link(Request(scope), quote(path)) + (query and f"?{query}"))
        await answer(scope, receive, send)

    app.router.redirect_slashes = False
    app.router.default = redirect
