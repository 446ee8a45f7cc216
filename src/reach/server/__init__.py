"""The HTTP API, the dashboard and the metrics, as one ASGI app."""

from reach.model.errors import import_extra

import_extra("fastapi", "server")
import_extra("prometheus_client", "server")

from reach.server.app import create_app  # noqa: E402

__all__ = ["create_app"]
