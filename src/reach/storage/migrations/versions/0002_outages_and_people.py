"""The second schema. It only adds.

MySQL commits each statement, so a killed upgrade leaves some of this in place. Every step
therefore passes over what is there already, and the upgrade can simply be run again.
"""

from secrets import token_hex
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, false, inspect, text

from reach.storage.column_types import LONG_TEXT, TABLE_OPTIONS, ExactText
from reach.storage.migrations.hash_addresses import hash_stored_addresses

revision = "0002"
down_revision = "0001"

MESSAGES = "hai_reach_send_log"


def upgrade() -> None:
    _add_provider_health()
    _add_erasure_at_expiry()
    _add_review()
    _add_fallback_deadlines()
    _add_index_of_prioritised()
    _add_service_id()
    _add_addresses()
    _add_index_of_erased()
    _add_reports()
    _add_idempotency_window()
    _add_report_nonces()
    _add_bounce_mail()
    _add_recipients()
    _add_inbox()
    _add_digests()


def _add_provider_health() -> None:
    _table(
        "hai_reach_provider",
        Column("provider", ExactText(190), primary_key=True),
        Column("failures", BigInteger, nullable=False),
        Column("last_failure", ExactText(255)),
        Column("failed_at", BigInteger),
        Column("false_alarms", BigInteger, nullable=False),
        Column("held_at", BigInteger),
        Column("paused_at", BigInteger),
        Column("resumed_at", BigInteger),
        Column("retry_after_until", BigInteger),
        Column("failed_probes", BigInteger, nullable=False),
        Column("next_probe_at", BigInteger),
        Column("probe_id", ExactText(36)),
        Column("probe_turn", BigInteger, nullable=False),
    )


def _add_erasure_at_expiry() -> None:
    _columns(MESSAGES, Column("is_erased", Boolean, nullable=False, server_default=false()))
    keys = ["is_sensitive", "is_erased", "expires_at"]
    _index("hai_reach_to_erase", MESSAGES, keys, "expires_at IS NOT NULL")


def _add_review() -> None:
    _columns(MESSAGES, Column("resend_of", ExactText(36)), Column("resent_as", ExactText(36)))
    _columns(
        "hai_reach_attempt",
        Column("kind", ExactText(16)),
        Column("actor", ExactText(190)),
        Column("note", ExactText(1000)),
    )
    _index("hai_reach_by_message_id", MESSAGES, ["message_id"], "message_id IS NOT NULL")


def _add_fallback_deadlines() -> None:
    names = ("fallback_after_ms", "fallback_at", "retries_end_at")
    _columns(MESSAGES, *(Column(name, BigInteger) for name in names))
    _index("hai_reach_fallback_at", MESSAGES, ["fallback_at"], "fallback_at IS NOT NULL")
    keys = ["provider", "retries_end_at"]
    _index("hai_reach_retries_end", MESSAGES, keys, "retries_end_at IS NOT NULL")


def _add_index_of_prioritised() -> None:
    if op.get_bind().dialect.name != "mysql":
        where = "next_attempt_at IS NOT NULL AND priority <> 0"
        _index("hai_reach_prioritised", MESSAGES, ["provider", "next_attempt_at"], where)


def _add_service_id() -> None:
    _columns(MESSAGES, Column("service_id", ExactText(255)))
    _index("hai_reach_by_service_id", MESSAGES, ["service_id"], "service_id IS NOT NULL")


def _add_addresses() -> None:
    _columns(MESSAGES, Column("topic", ExactText(190)), Column("to_hash", BigInteger))
    _table(
        "hai_reach_suppression",
        Column("address_hash", BigInteger, primary_key=True, autoincrement=False),
        Column("topic", ExactText(190), primary_key=True),
        Column("reason", ExactText(16), primary_key=True),
        Column("created_at", BigInteger, nullable=False),
        Column("source", ExactText(255)),
        Column("address", LONG_TEXT),
    )
    _table(
        "hai_reach_other_address",
        Column("queue_id", ExactText(36), primary_key=True),
        Column("address_hash", BigInteger, primary_key=True, autoincrement=False),
        Column("role", ExactText(8), primary_key=True),
    )
    _table(
        "hai_reach_secret",
        Column("name", ExactText(190), primary_key=True),
        Column("secret", ExactText(255), nullable=False),
    )
    _add_secret("address")
    hash_stored_addresses(op.get_bind())  # before the indexes, which are quicker to build at once
    _index("hai_reach_suppression_by_time", "hai_reach_suppression", ["created_at"])
    _index("hai_reach_suppression_by_reason", "hai_reach_suppression", ["reason", "created_at"])
    _index("hai_reach_suppression_by_source", "hai_reach_suppression", ["source"])
    _index("hai_reach_other_by_hash", "hai_reach_other_address", ["address_hash"])
    _index("hai_reach_by_address", MESSAGES, ["to_hash"], "to_hash IS NOT NULL")


def _add_index_of_erased() -> None:
    if op.get_bind().dialect.name != "mysql":
        _index("hai_reach_erased", MESSAGES, ["created_at"], "is_sensitive AND is_erased")


def _add_reports() -> None:
    _columns(MESSAGES, Column("delivery", ExactText(16)), Column("look_up_at", BigInteger))
    _table(
        "hai_reach_early_report",
        Column("report_key", ExactText(255), primary_key=True),
        Column("content_hash", ExactText(32), primary_key=True),
        Column("provider", ExactText(190), nullable=False),
        Column("report_json", LONG_TEXT, nullable=False),
        Column("received_at", BigInteger, nullable=False),
        Column("next_look_at", BigInteger, nullable=False),
    )
    _index("hai_reach_early_by_time", "hai_reach_early_report", ["next_look_at"])


def _add_idempotency_window() -> None:
    _columns(MESSAGES, Column("idempotent_until", BigInteger))


def _add_report_nonces() -> None:
    _table(
        "hai_reach_report_nonce",
        Column("token", ExactText(32), primary_key=True),
        Column("content_hash", ExactText(32), nullable=False),
        Column("expires_at", BigInteger, nullable=False),
    )
    _index("hai_reach_nonce_by_time", "hai_reach_report_nonce", ["expires_at"])


def _add_bounce_mail() -> None:
    _add_secret("bounce")
    _table(
        "hai_reach_mailbox",
        Column("mailbox_key", ExactText(32), primary_key=True),
        Column("last_uid", BigInteger, nullable=False),
    )


def _add_recipients() -> None:
    _columns(
        MESSAGES, Column("recipient_id", ExactText(190)), Column("unless_seen_id", ExactText(36))
    )
    keys = ["recipient_id", "unless_seen_id"]
    _index("hai_reach_by_recipient_id", MESSAGES, keys, "recipient_id IS NOT NULL")
    _table(
        "hai_reach_recipient",
        Column("recipient_id", ExactText(190), primary_key=True),
        Column("email", LONG_TEXT),
        Column("phone", LONG_TEXT),
        Column("locale", ExactText(64)),
        Column("timezone", ExactText(64)),
        Column("vars_json", LONG_TEXT),
        Column("addresses_json", LONG_TEXT),
    )
    _table(
        "hai_reach_recipient_address",
        Column("address_hash", BigInteger, primary_key=True, autoincrement=False),
        Column("recipient_id", ExactText(190), primary_key=True),
    )
    _table(
        "hai_reach_preference",
        Column("recipient_id", ExactText(190), primary_key=True),
        Column("topic", ExactText(190), primary_key=True),
        Column("medium", ExactText(16), primary_key=True),
        Column("enabled", Boolean, nullable=False),
    )


def _add_inbox() -> None:
    _table(
        "hai_reach_inbox_item",
        Column("item_id", ExactText(36), primary_key=True),
        Column("recipient_id", ExactText(190), nullable=False),
        Column("state", ExactText(8), nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("read_at", BigInteger),
        Column("url", LONG_TEXT),
        Column("subject", LONG_TEXT),
        Column("body", LONG_TEXT, nullable=False),
    )
    keys = ["recipient_id", "state", "created_at", "item_id"]
    _index("hai_reach_inbox_by_state", "hai_reach_inbox_item", keys)
    _index("hai_reach_inbox_by_time", "hai_reach_inbox_item", ["created_at"])


def _add_digests() -> None:
    _columns(MESSAGES, Column("is_digest", Boolean))
    _table(
        "hai_reach_digest",
        Column("digest_key", ExactText(32), primary_key=True),
        Column("queue_id", ExactText(36), nullable=False),
        Column("closes_at", BigInteger, nullable=False),
    )
    _index("hai_reach_digest_by_time", "hai_reach_digest", ["closes_at"])
    events = "hai_reach_digest_event"
    _table(
        events,
        Column("event_key", ExactText(36), primary_key=True),
        Column("event_id", ExactText(36), nullable=False),
        Column("queue_id", ExactText(36), nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("unless_seen_id", ExactText(36)),
        Column("batch", ExactText(190)),
        Column("vars_json", LONG_TEXT),
    )
    _index("hai_reach_event_by_digest", events, ["queue_id", "created_at", "event_id"])
    _index("hai_reach_event_by_batch", events, ["batch", "event_key"])
    _index("hai_reach_event_by_time", events, ["created_at"])


def _add_secret(name: str) -> None:
    find = text("SELECT 1 FROM hai_reach_secret WHERE name = :name")
    if not op.get_bind().scalar(find, {"name": name}):
        add = text("INSERT INTO hai_reach_secret (name, secret) VALUES (:name, :secret)")
        op.get_bind().execute(add, {"name": name, "secret": token_hex(32)})


def _table(name: str, *columns: Column[Any]) -> None:
    if not inspect(op.get_bind()).has_table(name):
        op.create_table(name, *columns, **TABLE_OPTIONS)


def _columns(table: str, *columns: Column[Any]) -> None:
    present = {column["name"] for column in inspect(op.get_bind()).get_columns(table)}
    for column in columns:
        if column.name not in present:
            op.add_column(table, column)


def _index(name: str, table: str, columns: list[str], where: str | None = None) -> None:
    if not inspect(op.get_bind()).has_index(table, name):
        condition = text(where) if where else None
        op.create_index(name, table, columns, postgresql_where=condition, sqlite_where=condition)
