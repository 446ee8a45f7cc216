"""A Django `EmailMessage` as the arguments of `enqueue`."""

import email.policy
import mimetypes
from collections.abc import Iterable, Iterator
from email.message import Message
from email.utils import collapse_rfc2231_value, quote
from typing import Any

from django.conf import global_settings

from reach.model.errors import invalid_argument
from reach.model.message import Attachment

# What Django fills in when a project has named no sender.
_PLACEHOLDER_SENDERS = (global_settings.DEFAULT_FROM_EMAIL, global_settings.SERVER_EMAIL)
_TEXT_FIELDS = {"text/plain": "body", "text/html": "html"}


def to_messages(mail: Any, provider: str) -> list[dict[str, Any]]:
    """One for each `to`, so that each is retried by itself. The copies go with the first."""
    named = filter(None, [*mail.to, *mail.cc, *mail.bcc])
    if set(map(str, mail.recipients())) != set(map(str, named)):
        raise invalid_argument(
            "This mail's recipients() differs from its to, cc and bcc, which are what Reach "
            "delivers to. Change those fields instead."
        )
    # Read from the MIME tree: building it runs Django's checks and a subclass's own changes.
    shared = _content(mail.message()) | _headers(mail)
    # Reset links and the like should not outlive their delivery in the queue's table.
    shared |= {"provider": provider, "subject": str(mail.subject), "sensitive": True}
    seen: set[str] = set()
    to, cc, bcc = (list(_unseen(field, seen)) for field in (mail.to, mail.cc, mail.bcc))
    if not to and cc:
        to, cc = cc[:1], cc[1:]
    elif not to:
        to, bcc = bcc, []  # a mail each, or all would see the one named in To
    messages = [shared | {"to": address} for address in to]
    messages[0] |= {"cc": cc, "bcc": bcc}
    return messages


def _unseen(addresses: Iterable[object], seen: set[str]) -> Iterator[str]:
    for address in map(_address, filter(None, addresses)):
        local, _, domain = address.rpartition("<")[2].strip(" >").rpartition("@")
        if (mailbox := f"{local}@{domain.lower()}") not in seen:
            seen.add(mailbox)
            yield address


def _address(given: object) -> str:
    """`formataddr` encodes a name that is not ASCII, and Reach would show that code as text."""
    text = str(given)
    if "=?" not in text.rpartition("<")[0]:
        return text
    return str(email.policy.default.header_factory("To", text))


def _headers(mail: Any) -> dict[str, Any]:
    headers = {str(name): str(value) for name, value in mail.extra_headers.items()}
    names = {name.lower(): name for name in headers}
    sender = headers.pop(names["from"]) if "from" in names else str(mail.from_email)
    if sender not in _PLACEHOLDER_SENDERS:
        headers["From"] = _address(sender)
    reply_to = [headers.pop(names["reply-to"])] if "reply-to" in names else mail.reply_to
    return {"headers": headers or None, "reply_to": ", ".join(map(_address, reply_to)) or None}


def _content(root: Message) -> dict[str, Any]:
    fields: dict[str, Any] = {"attachments": []}
    for part, may_be_text in _leaves(root, True):
        name = _TEXT_FIELDS.get(part.get_content_type())
        if name and name not in fields and may_be_text and not part.get_filename():
            fields[name] = _bytes(part).decode(part.get_content_charset("utf-8"))
        else:
            fields["attachments"].append(_attachment(part, len(fields["attachments"]) + 1))
    return fields


def _leaves(part: Any, may_be_text: bool) -> Iterator[tuple[Message, bool]]:
    if part.get_content_maintype() != "multipart":
        yield part, may_be_text
        return
    kind = part.get_content_subtype()
    if kind not in ("mixed", "alternative", "related"):
        raise invalid_argument(
            f"Reach rebuilds a mail's parts, which would break multipart/{kind}. "
            "Send this mail through Django's SMTP backend."
        )
    for position, child in enumerate(part.get_payload()):
        yield from _leaves(child, may_be_text and (position == 0 or kind == "alternative"))


def _attachment(part: Message, number: int) -> Attachment:
    media_type = part.get_content_type()
    unnamed = f"attachment-{number}{mimetypes.guess_extension(media_type) or ''}"
    for key, value in (part.get_params() or [])[1:]:
        if key != "name":
            media_type += f'; {key}="{quote(collapse_rfc2231_value(value))}"'
    content_id = str(part.get("Content-ID", "")).strip("<> ") or None
    return Attachment(part.get_filename() or unnamed, _bytes(part), media_type, content_id)


def _bytes(part: Any) -> bytes:
    if part.is_multipart():  # an attached mail
        return b"".join(inner.as_bytes() for inner in part.get_payload())
    return bytes(part.get_payload(decode=True) or b"")
