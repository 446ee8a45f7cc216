"""Whether a message may go. Every rule that can hold or stop one is here.

The insert asks about each new message, however it came, and a worker asks again before `sending`.
"""

from bisect import bisect_left
from typing import Protocol

from reach._util.clock import Clock
from reach.model.errors import ReachError
from reach.model.message import Message
from reach.policy.delivery_guard import DeliveryGuard, DeliverySettings, Outlet, Passage
from reach.policy.preferences import PreferenceRules
from reach.policy.quiet_hours import QuietHours
from reach.policy.suppression import SuppressionRules
from reach.policy.verdict import EXPIRED, HandBack, Verdict

_TWO_DAYS_MS = 2 * 86_400_000


class Waiting(Protocol):
    """What quiet hours go by."""

    @property
    def provider(self) -> str: ...
    @property
    def urgent(self) -> bool: ...
    @property
    def timezone(self) -> str | None: ...


class Candidate(Waiting, Protocol):
    """A new row or a claim."""

    @property
    def expires_at(self) -> int | None: ...


class Admission:
    def __init__(
        self,
        quiet_hours: QuietHours,
        clock: Clock,
        suppression: SuppressionRules,
        delivery: DeliverySettings | None = None,
    ) -> None:
        self.guard = DeliveryGuard(delivery) if delivery else None
        self.suppression = suppression
        """Asked only about an address that has records, which the statements look for."""
        self.preferences = PreferenceRules(suppression.topics.values())
        self.quiet_hours = quiet_hours
        self._clock = clock

    def on_arrival(self, message: Candidate, due_at: int | None) -> int | None:
        """When the message may go, if it must wait.

        One that is due later is judged then, by the settings in force then. One that has
        expired is left for a worker to discard, so that `on_event` hears of it.
        """
        if not self._keeps_quiet_hours(message):
            return None
        now = self._clock.now_ms()
        return self.quiet_hours.release_at(now, message.timezone) if (due_at or 0) <= now else None

    def depends_on_time(self, message: Candidate) -> bool:
        """Whether `before_sending` can ever stop it."""
        return message.expires_at is not None or self._keeps_quiet_hours(message)

    def before_sending(self, message: Candidate, now: int) -> Verdict | HandBack | None:
        """How the attempt ends instead, if the message may not go now."""
        if message.expires_at is not None and message.expires_at <= now:
            return EXPIRED
        if self._keeps_quiet_hours(message):
            release_at = self.quiet_hours.release_at(now, message.timezone)
            return None if release_at is None else HandBack(release_at)
        return None

    def at_hand_over(self, message: Message, outlet: Outlet) -> Passage | None:
        """What the provider may be given, if anything."""
        return self.guard.passage(message, outlet) if self.guard else Passage(message)

    def quiet_until(self, message: Waiting, now: int) -> int | None:
        if not self._keeps_quiet_hours(message):
            return None
        try:
            return self.quiet_hours.release_at(now, message.timezone)
        except (ReachError, TypeError):
            return None  # a damaged zone, which the message's attempt will record

    def quiet_length_ms(self, release_at: int, timezone: str | None) -> int:
        """How long the quiet hours last that end at `release_at`."""

        def is_before(ms: int) -> bool:
            return self.quiet_hours.release_at(release_at - ms, timezone) != release_at

        return bisect_left(range(1, _TWO_DAYS_MS), True, key=is_before)

    def _keeps_quiet_hours(self, message: Waiting) -> bool:
        return self.quiet_hours.applies_to(message.provider) and not message.urgent
