"""A request and its response, in no framework's terms."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import TypeAlias

from reach.client import AsyncReach

_ALWAYS = {
    "Content-Type": "text/plain; charset=utf-8",
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex, nofollow",
}
_ADVICE = {
    404: "This link is not valid. If you copied it, check that you have all of it.",
    503: "That did not work. Please try again in a few minutes.",
}


@dataclass(frozen=True, repr=False)
class PublicRequest:
    method: str
    parameters: Mapping[str, str]
    """The named parts of the route's path."""
    query: str
    headers: Mapping[str, str]
    """Found by a name in any letter case."""
    body: bytes


@dataclass(frozen=True, repr=False)
class PublicResponse:
    status: int
    text: str
    own_headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def headers(self) -> dict[str, str]:
        return {**_ALWAYS, **self.own_headers}


Handler: TypeAlias = Callable[[AsyncReach, PublicRequest], Awaitable[PublicResponse]]
"""It may only await the client's public methods: under Django, it gets a stand-in."""


def refusal(status: int, headers: Mapping[str, str] | None = None) -> PublicResponse:
    """The same words whatever the cause."""
    text = _ADVICE.get(status) or f"{HTTPStatus(status).phrase}."
    return PublicResponse(status, f"{text}\n", headers or {})
