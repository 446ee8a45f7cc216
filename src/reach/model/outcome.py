"""The facts a provider can report about one delivery.

A `reason` is a short class such as `http_503`; it is stored as `last_failure`. A `hint` is our own
sentence on the fix. Neither may hold a secret, a recipient, content or a service's reply text.
"""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Accepted:
    """The service took the message. `refused` names copies it turned down, as `cc_1_smtp_550`."""

    message_id: str | None = None
    refused: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class NotSent:
    """The content provably never left this process."""

    reason: str
    permanent: bool = False
    hint: str = ""


@dataclass(frozen=True, slots=True)
class Refused:
    """The content was handed over and the service said no."""

    reason: str
    permanent: bool = False
    hint: str = ""
    retry_after_ms: int | None = None


@dataclass(frozen=True, slots=True)
class Indeterminate:
    """The content may have been delivered. `permanent`: a repeat would end the same way."""

    reason: str
    permanent: bool = False
    hint: str = ""
    retry_after_ms: int | None = None


Failure: TypeAlias = NotSent | Refused | Indeterminate
Outcome: TypeAlias = Accepted | Failure
