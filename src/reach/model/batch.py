"""The messages that were queued under one name."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Batch:
    name: str
    created_at: int
    """When its first stored message was queued, in Unix milliseconds on the database's clock."""


@dataclass(frozen=True, slots=True)
class BatchProgress:
    counted_at: int
    """When the count began, in Unix milliseconds on the database's clock."""
    counts: dict[str, int]
    """All seven statuses."""
    deliveries: dict[str, int]
    """The messages of each `delivery`. Those with no report are not counted."""
    bounced: int
    """The messages whose address is gone, as a report said or the service did in refusing them."""
    unsubscribed: int
    """The addresses that used the batch's unsubscribe links, and have not subscribed again."""
