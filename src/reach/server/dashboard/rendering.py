"""Pages, redirects and static files, each with the headers that keep it safe."""

import functools
import hashlib
from importlib import resources
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from reach.server.dashboard import chart, wording

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}
_MEDIA_TYPES = {
    "style.css": "text/css",
    "script.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}
ASSETS = {
    name: (resources.files(__package__) / "static" / name).read_bytes() for name in _MEDIA_TYPES
}

_pages = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "pages"),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_pages.globals.update(
    wording=wording,
    draw_chart=chart.draw,
    asset_version=hashlib.sha256(b"".join(ASSETS.values())).hexdigest()[:12],
)
_pages.filters.update(number="{:,}".format)


def link(request: Request, path: str, /, **query: object) -> str:
    """A page's address under the prefix that the app is mounted at."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return quote(request.scope.get("root_path", "").rstrip("/")) + path + (given and f"?{given}")


def render(request: Request, template: str, http_status: int = 200, /, **values: Any) -> Response:
    text = _pages.get_template(template).render(values, link=functools.partial(link, request))
    return HTMLResponse(text.encode(errors="replace"), http_status, _HEADERS)


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303, _HEADERS)


async def asset(request: Request) -> Response:
    name = request.scope["path"].rpartition("/")[2]
    headers = _HEADERS | {"Cache-Control": "max-age=86400"}
    return Response(ASSETS[name], headers=headers, media_type=_MEDIA_TYPES[name])
