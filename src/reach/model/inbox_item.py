"""A message in a person's in-app inbox."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class InboxItem:
    """`subject` and `body` are plain text. Times are Unix milliseconds."""

    id: str
    """The queue id of the message that it came from."""
    subject: str | None = field(repr=False)
    body: str = field(repr=False)
    url: str | None = field(repr=False)
    created_at: int
    read_at: int | None = None
    archived: bool = False
