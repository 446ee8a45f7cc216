"""Redirects a path with a slash at its end. Starlette would leave a proxy's TLS and prefix."""

from http import HTTPMethod
from urllib.parse import quote

from fastapi import FastAPI, HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Match

from reach.server.auth.guard import route_path
from reach.server.dashboard.rendering import link


def redirect_last_slash(app: FastAPI) -> None:
    """Call it once the routes are added."""
    routes = list(app.routes)

    async def without_it(request: Request) -> Response:
        path = route_path(request.scope).rstrip("/")
        scope = {**request.scope, "path": path, "root_path": ""}
        if all(route.matches(scope)[0] is Match.NONE for route in routes):
            raise HTTPException(404)
        query = request.scope["query_string"].decode("latin-1")
        return RedirectResponse(link(request, quote(path)) + (query and f"?{query}"))

    app.router.redirect_slashes = False
    app.add_route("/{path:path}/", without_it, list(HTTPMethod), include_in_schema=False)
