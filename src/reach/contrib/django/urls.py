"""The public routes for Django: `path("mail/", include("reach.contrib.django.urls"))`."""

import contextlib
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from django.conf import settings
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt

from reach.contrib.django.clients import connected, get_client
from reach.server.public.access_logs import hide_tokens_in_logs
from reach.server.public.exchange import PublicRequest, PublicResponse
from reach.server.public.routes import ROUTES, PublicRoute


class _Awaitable:
    """Gives the blocking client, or a part of it, the interface of `AsyncReach`."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __getattr__(self, name: str) -> "_Awaitable":
        return _Awaitable(getattr(self._target, name))

    async def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._target(*args, **kwargs)


async def _open_client() -> Any:
    if connected.is_open:
        return _Awaitable(get_client())
    with ThreadPoolExecutor(1) as apart:  # from any transaction that this thread has open
        return _Awaitable(apart.submit(contextvars.copy_context().run, get_client).result())


def _run(answering: Coroutine[Any, Any, PublicResponse]) -> PublicResponse:
    """A handler awaits only `_Awaitable`, which blocks. An event loop would double its cost."""
    with contextlib.closing(answering):
        try:
            answering.send(None)
        except StopIteration as finished:
            return cast(PublicResponse, finished.value)
    raise RuntimeError("A public route awaited something other than the client.")


def _view(route: PublicRoute) -> Callable[..., HttpResponse]:
    def view(request: HttpRequest, **parameters: str) -> HttpResponse:
        query, body = request.META.get("QUERY_STRING", ""), request.read(route.max_body_bytes + 1)
        public = PublicRequest(request.method, parameters, query, request.headers, body)
        answer = _run(route.answer(_open_client, public))
        return HttpResponse(answer.text, status=answer.status, headers=answer.headers)

    # What `login_not_required` sets. Importing that needs the auth app.
    view.login_required = False  # type: ignore[attr-defined]
    # On SQLite, Reach would wait for the request's own transaction.
    for alias in settings.DATABASES if settings.configured else ():
        view = transaction.non_atomic_requests(alias)(view)
    return csrf_exempt(view)  # type: ignore[no-any-return]


hide_tokens_in_logs()

app_name = "reach"
urlpatterns = [re_path(rf"^{route.pattern}\Z", _view(route), name=route.name) for route in ROUTES]
