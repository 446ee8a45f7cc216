"""A page in place of the API's JSON, for a browser that meets an error outside any view."""

from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response

from reach.server.auth.guard import needs_key, route_path
from reach.server.dashboard.rendering import render

_WORDING = {
    404: ("No such page", "The address is mistyped, or the page has moved."),
    405: ("This page cannot be opened directly", "It belongs to a form on another page."),
}


def error_page(request: Request, status: int, problem: str) -> Response | None:
    """None for a caller that expects JSON."""
    if needs_key(route_path(request.scope)) or "text/html" not in request.headers.get("accept", ""):
        return None
    title, detail = _WORDING.get(status) or (HTTPStatus(status).phrase, problem)
    return render(request, "error.html", status, title=title, detail=detail)
