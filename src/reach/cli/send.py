"""`reach send`."""

import re
from datetime import datetime, timedelta
from typing import Annotated, Any

import typer

from reach.cli.logs import logging_to_stderr
from reach.cli.options import (
    DEFAULT_CONFIG,
    AsJson,
    ConfigPath,
    Locale,
    Variables,
    read_duration,
    read_json,
    read_moment,
    read_values,
    split_pair,
    unique_keys,
)
from reach.cli.output import hint, reporting_errors, say, show_json, styled
from reach.cli.session import session
from reach.model.errors import invalid_argument
from reach.model.message import Attachment, SendResult

_DELIVERY = "Delivery"
_QUEUE = "Queue (each of these implies --queue)"
_EMAIL = "Email"


def _option(metavar: str, text: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, **more)


def send(
    to: Annotated[list[str], _option("RECIPIENT", "An address, phone number or name.")],
    template: Annotated[str | None, _option("NAME", "The template to fill in.")] = None,
    variables: Variables = None,
    locale: Locale = None,
    provider: Annotated[str | None, _option("NAME", "Needed when there is no template.")] = None,
    subject: Annotated[str | None, _option("TEXT", "Replaces the template's subject.")] = None,
    body: Annotated[str | None, _option("TEXT", "Replaces the template's body.")] = None,
    extra: Annotated[
        list[str] | None, _option("K=V", "A value for the provider; also K:=JSON. Repeatable.")
    ] = None,
    queue: Annotated[
        bool,
        typer.Option("--queue", metavar="", help="Store it for a worker to deliver, with retries."),
    ] = False,
    timezone: Annotated[
        str | None, _option("ZONE", "The recipient's zone, for quiet hours.", _DELIVERY)
    ] = None,
    priority: Annotated[int | None, _option("N", "Higher goes first.", _DELIVERY)] = None,
    urgent: Annotated[
        bool | None, _option("", "Go before all else and ignore quiet hours.", _DELIVERY)
    ] = None,
    expires_in: Annotated[
        timedelta | None,
        _option("SPAN", "Discard it if unsent after this: 10m.", _DELIVERY, parser=read_duration),
    ] = None,
    sensitive: Annotated[
        bool | None, _option("", "Erase recipient and content once sent.", _DELIVERY)
    ] = None,
    send_at: Annotated[
        datetime | None,
        _option("TIME", "Not before this: 2027-01-05T09:00+08:00.", _QUEUE, parser=read_moment),
    ] = None,
    dedupe_key: Annotated[
        str | None, _option("KEY", "The same key is queued only once.", _QUEUE)
    ] = None,
    fallback: Annotated[
        list[str] | None,
        _option("PROVIDER=TO", "The next step if it is not delivered. Repeatable.", _QUEUE),
    ] = None,
    batch: Annotated[
        str | None, _option("NAME", "A name to count or cancel it under.", _QUEUE)
    ] = None,
    html: Annotated[str | None, _option("TEXT", "The body's HTML alternative.", _EMAIL)] = None,
    cc: Annotated[list[str] | None, _option("ADDRESS", "A copy. Repeatable.", _EMAIL)] = None,
    bcc: Annotated[
        list[str] | None, _option("ADDRESS", "A blind copy. Repeatable.", _EMAIL)
    ] = None,
    reply_to: Annotated[str | None, _option("ADDRESS", "Where replies go.", _EMAIL)] = None,
    header: Annotated[
        list[str] | None, _option("NAME=VALUE", "A mail header. Repeatable.", _EMAIL)
    ] = None,
    attach: Annotated[
        list[str] | None, _option("PATH", "A file to attach. Repeatable.", _EMAIL)
    ] = None,
    inline: Annotated[
        list[str] | None, _option("CID=PATH", 'An image for src="cid:CID". Repeatable.', _EMAIL)
    ] = None,
    config: ConfigPath = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Send one message now, or queue it."""
    # Taken as a list, or a second --to would silently replace the first.
    if len(to) > 1:
        raise typer.BadParameter(
            "a message has one recipient. Use --cc for a copy, or `reach bulk` for a list.",
            param_hint="--to",
        )
    queue_fields = _given(
        send_at=send_at,
        dedupe_key=dedupe_key,
        fallback=[_read_fallback(step) for step in fallback] if fallback else None,
        batch=batch,
    )
    with reporting_errors(as_json):
        fields = _given(
            to=to[0],
            template=template,
            vars=read_values(variables, "--var"),
            locale=locale,
            provider=provider,
            subject=subject,
            body=body,
            extra=read_values(extra, "--extra"),
            timezone=timezone,
            priority=priority,
            urgent=urgent,
            expires_in=expires_in,
            sensitive=sensitive,
            html=html,
            cc=cc or None,
            bcc=bcc or None,
            reply_to=reply_to,
            headers=unique_keys(map(_read_header, header or ()), "--header"),
            attachments=_read_attachments(attach or [], inline or []) or None,
        )
    queued = queue or bool(queue_fields)
    with logging_to_stderr(), session(config, as_json) as client:
        result = client.enqueue(**fields, **queue_fields) if queued else client.send(**fields)
        if as_json:
            show_json(result.unwrap())
        else:
            _show_receipt(result.unwrap(), queued)


def _given(**fields: Any) -> dict[str, Any]:
    """Leave out what was not given, so that the template's defaults apply."""
    return {name: value for name, value in fields.items() if value is not None}


def _read_header(text: str) -> tuple[str, str]:
    # `Name: value` is how curl takes a header, and how people copy one.
    name, value = split_pair(re.sub(r"[:=]\s*", "=", text, count=1), "--header", "NAME=VALUE")
    return name, value


def _read_fallback(text: str) -> Any:
    if text.lstrip().startswith("{"):
        return read_json(text, "--fallback")
    provider, to = split_pair(text, "--fallback", "PROVIDER=TO or as a JSON object")
    return {"provider": provider, "to": to}


def _read_attachments(paths: list[str], inline: list[str]) -> list[Attachment]:
    images = [split_pair(text, "--inline", "CID=PATH") for text in inline]
    attachments = []
    for content_id, path in [*((None, path) for path in paths), *images]:
        try:
            attachments.append(Attachment.from_path(path, content_id=content_id))
        except OSError as error:
            raise invalid_argument(
                f"Cannot read the attachment {path}: {error.strerror}. Check the path."
            ) from None
    return attachments


def _show_receipt(receipt: SendResult, queued: bool) -> None:
    if receipt.duplicate:
        say(styled("Already queued", "yellow"), receipt.queue_id)
        hint("An earlier message has this dedupe key, so nothing was added.")
    elif receipt.deferred:
        say(styled("Queued", "green"), receipt.queue_id)
        when = "when it is due" if queued else "once quiet hours end"
        hint(f"A worker (`reach worker`) delivers it {when}.")
    elif receipt.message_id:
        say(styled("Sent", "green"), receipt.message_id)
    else:
        say(styled("Sent", "green"))
    if receipt.refused:
        hint(f"The server refused these copies: {', '.join(receipt.refused)}.")
