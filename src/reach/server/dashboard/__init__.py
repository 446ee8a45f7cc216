"""The operator's dashboard: pages rendered on the server, behind an admin key."""

from collections.abc import Callable, Sequence

from fastapi import FastAPI

from reach.client import AsyncReach
from reach.server.dashboard import previews, queue_views, review
from reach.server.dashboard.gate import Gate
from reach.server.dashboard.rendering import ASSETS, asset


def add_dashboard(
    app: FastAPI,
    client: AsyncReach,
    is_admin_key: Callable[[str], bool],
    admin_keys: Sequence[str],
) -> None:
    gate = Gate(client, is_admin_key, admin_keys)
    routes = [
        ("/", ["GET"], gate.guard(queue_views.overview)),
        ("/messages", ["GET"], gate.guard(queue_views.messages)),
        ("/messages/{queue_id}", ["GET"], gate.guard(queue_views.message)),
        ("/review", ["GET", "POST"], gate.guard(review.review)),
        ("/templates", ["GET"], gate.guard(previews.templates)),
        ("/templates/preview", ["GET", "POST"], gate.guard(previews.preview)),
        ("/sign-in", ["GET", "POST"], gate.sign_in),
        ("/sign-out", ["POST"], gate.guard(gate.sign_out)),
        *((f"/static/{name}", ["GET"], asset) for name in ASSETS),
    ]
    for path, methods, endpoint in routes:
        app.add_route(path, endpoint, methods, include_in_schema=False)
