"""Django's mail through the queue: `EMAIL_BACKEND = "reach.contrib.django.EmailBackend"`."""

from reach.model.errors import import_extra

import_extra("django", "django")

from reach.contrib.django.backend import EmailBackend  # noqa: E402
from reach.contrib.django.clients import get_client  # noqa: E402

__all__ = ["EmailBackend", "get_client"]
