"""Templates, and the defaults they may set for a message."""

import re
from datetime import datetime, timedelta
from numbers import Number
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BeforeValidator, ConfigDict, Field

from reach.model.message import Attachment
from reach.model.settings import Name, Settings, Timezone, one_or_many

MAX_PRIORITY = 1000
MAX_FALLBACK_STEPS = 10
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def short_duration(value: Any) -> Any:
    """Read `90`, `90s`, `10m`, `2h` or `7d`; pydantic reads the other spellings."""
    match = isinstance(value, str) and re.fullmatch(r"([0-9]{1,8}) ?([smhd]?)", value.lower())
    return timedelta(seconds=int(match[1]) * _SECONDS[match[2]]) if match else value


def _not_a_number(value: Any) -> Any:
    # pydantic would read 300 as a time in 1970, and a message meant for later would go at once.
    if isinstance(value, Number) or (
        isinstance(value, str) and re.fullmatch(r"[+-]?[\d.]+", value)
    ):
        raise ValueError("must be a date and time with a time zone, not a number")
    return value


Moment = Annotated[AwareDatetime, BeforeValidator(_not_a_number)]
Duration = Annotated[
    timedelta, Field(gt=timedelta(0), le=timedelta(days=36_500)), BeforeValidator(short_duration)
]
Priority = Annotated[int, Field(ge=-MAX_PRIORITY, le=MAX_PRIORITY)]
Addresses = Annotated[tuple[str, ...], BeforeValidator(one_or_many)]


class _Content(Settings):
    """Text that stays out of `repr`."""

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [(key, getattr(self, key)) for key in ("name", "provider") if hasattr(self, key)]


class FallbackStep(_Content):
    """Where to go next. It needs a `provider`, a `template` or both."""

    to: str
    provider: str | None = None
    template: str | None = None
    extra: dict[str, Any] | None = None


class Variant(_Content):
    """A template's text in one locale. A missing `subject` is the template's own."""

    body: str
    subject: str | None = None
    html: str | None = None
    extra: dict[str, Any] | None = None


class Template(_Content):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: Name
    provider: Name
    body: str
    subject: str | None = None
    html: str | None = None
    extra: dict[str, Any] | None = None
    engine: Literal["simple", "jinja"] = "simple"
    locales: dict[str, Variant] = Field(default_factory=dict)

    # Defaults for the message's arguments of the same names.
    priority: Priority | None = None
    urgent: bool | None = None
    send_at: Moment | None = None
    expires_in: Duration | None = None
    timezone: Timezone | None = None
    locale: str | None = None
    sensitive: bool | None = None
    dedupe_key: str | None = None
    fallback: tuple[FallbackStep, ...] | None = Field(default=None, max_length=MAX_FALLBACK_STEPS)
    cc: Addresses | None = None
    bcc: Addresses | None = None
    reply_to: str | None = None
    headers: dict[str, str] | None = None
    attachments: tuple[Attachment, ...] | None = None

    # Set by Reach when the template is saved.
    created_at: datetime | None = None
    updated_at: datetime | None = None


MESSAGE_DEFAULTS = (
    "priority",
    "urgent",
    "send_at",
    "expires_in",
    "timezone",
    "locale",
    "sensitive",
    "dedupe_key",
    "fallback",
    "cc",
    "bcc",
    "reply_to",
    "headers",
    "attachments",
)
