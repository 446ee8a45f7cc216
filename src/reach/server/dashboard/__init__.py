"""The operator's dashboard: pages rendered on the server, behind an admin key."""

from collections.abc import Callable, Sequence

from fastapi import FastAPI

from reach.client import AsyncReach
from reach.server.dashboard import (
    cancelling,
    messages,
    overview,
    previews,
    review,
    review_matching,
    review_selected,
)
from reach.server.dashboard.rendering import ASSETS, asset
from reach.server.dashboard.sign_in import Sessions


def add_dashboard(
    app: FastAPI,
    client: AsyncReach,
    is_admin_key: Callable[[str], bool],
    admin_keys: Sequence[str],
) -> None:
    sessions = Sessions(client, is_admin_key, admin_keys)
    routes = [
        ("/", ["GET"], sessions.guard(overview.overview)),
        ("/providers", ["POST"], sessions.guard(overview.pause_or_resume)),
        ("/messages", ["GET"], sessions.guard(messages.messages)),
        ("/messages", ["POST"], sessions.guard(messages.search)),
        ("/messages/{queue_id}", ["GET"], sessions.guard(messages.message)),
        ("/cancel", ["GET", "POST"], sessions.guard(cancelling.cancel)),
        ("/review", ["GET"], sessions.guard(review.review)),
        ("/review", ["POST"], sessions.guard(review_selected.carry_out)),
        ("/review/selected", ["GET"], sessions.guard(review_selected.ask)),
        ("/review/all", ["GET", "POST"], sessions.guard(review_matching.matching)),
        ("/templates", ["GET"], sessions.guard(previews.templates)),
        ("/templates/preview", ["GET", "POST"], sessions.guard(previews.preview)),
        ("/sign-in", ["GET", "POST"], sessions.sign_in),
        ("/sign-out", ["POST"], sessions.guard(sessions.sign_out)),
        *((f"/static/{name}", ["GET"], asset) for name in ASSETS),
    ]
    for path, methods, endpoint in routes:
        app.add_route(path, endpoint, methods, include_in_schema=False)
