"""Prepares many messages from one template, working out once what they have in common."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from reach.model.message import Message
from reach.model.submission import Submission
from reach.model.template import Template
from reach.policy.rendering import render
from reach.providers.channel import Channel
from reach.sending.limits import Meter

# A template with one of these fills in, or carries, more than its text.
_BEYOND_TEXT = ("fallback", "cc", "bcc", "reply_to", "headers", "attachments")
_MOST_MODELS = 1000


class Series:
    """Messages that differ in `to`, `vars`, `dedupe_key`, `locale` and `timezone` only.

    The first of each locale and zone goes the whole way, and is the model for the others.
    """

    def __init__(
        self,
        prepare: Callable[[Mapping[str, Any]], Awaitable[Submission]],
        template: Template,
        channel: Channel,
        shared: Mapping[str, Any],
    ) -> None:
        self._prepare, self._template, self._channel = prepare, template, channel
        self._shared = shared
        self._text_only = not any(getattr(template, name) for name in _BEYOND_TEXT)
        self._models: dict[tuple[str, str], Submission] = {}

    async def prepare(self, fields: dict[str, Any]) -> Submission:
        to, variables, key = fields["to"], fields["vars"], fields["dedupe_key"]
        kind = locale, timezone = fields.get("locale", ""), fields.get("timezone", "")
        try:
            given = "".join([to, key, locale, timezone, *variables, *variables.values()])
        except TypeError:  # numbers, lists and the like need the full check
            return await self._prepare(fields | dict(self._shared))
        if (model := self._models.get(kind)) is None:
            submission = await self._prepare(fields | dict(self._shared))
            if self._text_only and len(self._models) < _MOST_MODELS:
                self._models[kind] = submission
            return submission

        text, first = render(self._template, variables, locale), model.message
        meter = Meter()
        meter.text("vars", f"{given}{text.subject or ''}{text.body}{text.html or ''}")
        message = Message(
            first.provider,
            to,
            text.subject,
            text.body,
            text.html,
            first.template,
            variables,
            first.extra,
        )
        self._channel.validate(message)
        return Submission(
            message,
            max(meter.size, model.size),
            model.priority,
            model.urgent,
            model.send_at,
            model.expires_in_ms,
            model.timezone,
            model.quiet_until,
            model.sensitive,
            key,
            model.batch,
            trace_context=model.trace_context,
        )
