"""Unsubscribe links. A link holds all that it needs, so it outlives its message."""

from typing import NamedTuple

from reach._util.tokens import Tokens
from reach.model.settings import LinkSettings
from reach.policy.addresses import canonical_address

UNSUBSCRIBE_URL = "unsubscribe_url"
SAMPLE_LINK = {UNSUBSCRIBE_URL: "https://example.com/u/example"}
"""For a template that is rendered for nobody."""


def link_source(batch: str | None) -> str:
    """The `source` of the suppressions that a link adds."""
    return f"link:{batch}" if batch else "link"


class Link(NamedTuple):
    to: str
    topic: str
    batch: str | None


class UnsubscribeLinks:
    def __init__(self, settings: LinkSettings) -> None:
        self._prefix = f"{settings.base_url}/u/"
        self._tokens = Tokens(settings.secrets, "unsubscribe")

    def url(self, to: str, topic: str, batch: str | None) -> str:
        return self._prefix + self._tokens.seal(canonical_address(to), topic, batch)

    def read(self, token: str) -> Link | None:
        values = self._tokens.open(token)
        return Link(*values) if values else None
