"""The arguments of `send` and `enqueue`."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Required

from typing_extensions import TypedDict

from reach.model.message import Attachment


class SendFields(TypedDict, total=False):
    to: Required[str]
    provider: str | None
    template: str | None
    vars: Mapping[str, Any] | None
    subject: str | None
    body: str | None
    html: str | None
    extra: Mapping[str, Any] | None
    locale: str | None
    timezone: str | None
    priority: int | None
    urgent: bool | None
    expires_in: timedelta | None
    sensitive: bool | None
    cc: str | Sequence[str] | None
    bcc: str | Sequence[str] | None
    reply_to: str | None
    headers: Mapping[str, str] | None
    attachments: Sequence[Attachment] | None


class EnqueueFields(SendFields, total=False):
    dedupe_key: str | None
    send_at: datetime | None
    fallback: Sequence[Mapping[str, Any]] | None
    batch: str | None
