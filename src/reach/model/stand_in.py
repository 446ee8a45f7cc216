"""The seam through which `reach.testing` takes over the clients of a process."""

from typing import Any, Protocol

from reach.model.clock import Clock


class StandIn(Protocol):
    clock: Clock

    def adapt(self, config: Any) -> Any:
        """The `Config` to run with in place of the application's."""

    def replace_delivery(self, channel: Any) -> None:
        """Keep the `Channel` off the network."""


active: StandIn | None = None
