"""The first schema."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Index, false, text

from reach.storage.column_types import BYTES, LONG_TEXT, TABLE_OPTIONS, TIMESTAMP, ExactText

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "hai_reach_send_log",
        Column("queue_id", ExactText(36), primary_key=True),
        Column("status", ExactText(16), nullable=False),
        Column("provider", ExactText(190), nullable=False),
        Column("priority", BigInteger, nullable=False, server_default=text("0")),
        Column("attempt_count", BigInteger, nullable=False, server_default=text("0")),
        Column("max_attempts", BigInteger, nullable=False),
        Column("retry_delay_ms", BigInteger, nullable=False),
        Column("max_retry_delay_ms", BigInteger, nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("updated_at", BigInteger, nullable=False),
        Column("next_attempt_at", BigInteger),
        Column("locked_until", BigInteger),
        Column("expires_at", BigInteger),
        Column("lease_token", ExactText(32)),
        Column("idempotent_target", ExactText(64)),
        Column("maybe_delivered", Boolean, nullable=False, server_default=false()),
        Column("is_sensitive", Boolean, nullable=False, server_default=false()),
        Column("last_failure", ExactText(255)),
        Column("message_id", ExactText(255)),
        Column("timezone", ExactText(64)),
        Column("held_zone", ExactText(64)),
        Column("dedupe_hash", ExactText(64)),
        Column("batch", ExactText(190)),
        Column("fallback_of", ExactText(36)),
        Column("fallback_to", ExactText(36)),
        Column("trace_context", ExactText(255)),
        Column("attachment_count", BigInteger, nullable=False, server_default=text("0")),
        Column("template", ExactText(190)),
        Column("to_addr", LONG_TEXT, nullable=False),
        Column("subject", LONG_TEXT),
        Column("body", LONG_TEXT),
        Column("html", LONG_TEXT),
        Column("vars_json", LONG_TEXT),
        Column("extra_json", LONG_TEXT),
        Column("envelope_json", LONG_TEXT),
        Column("fallback_json", LONG_TEXT),
        Index("hai_reach_by_status", "status", "created_at", "queue_id"),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "hai_reach_attempt",
        Column("queue_id", ExactText(36), primary_key=True),
        Column("position", BigInteger, primary_key=True, autoincrement=False),
        Column("attempt", BigInteger, nullable=False),
        Column("recorded_at", BigInteger, nullable=False),
        Column("outcome", ExactText(32), nullable=False),
        Column("failure", ExactText(255)),
        Column("maybe_delivered", Boolean, nullable=False),
        Column("message_id", ExactText(255)),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "hai_reach_attachment",
        Column("queue_id", ExactText(36), primary_key=True),
        Column("position", BigInteger, primary_key=True, autoincrement=False),
        Column("filename", LONG_TEXT, nullable=False),
        Column("content_type", LONG_TEXT),
        Column("content_id", LONG_TEXT),
        Column("content", BYTES, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "hai_reach_template",
        Column("name", ExactText(190), primary_key=True),
        Column("provider", ExactText(190), nullable=False),
        Column("created_at", TIMESTAMP, nullable=False),
        Column("updated_at", TIMESTAMP, nullable=False),
        Column("subject", LONG_TEXT),
        Column("body", LONG_TEXT, nullable=False),
        Column("html", LONG_TEXT),
        Column("options_json", LONG_TEXT),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "hai_reach_worker",
        Column("worker_id", ExactText(190), primary_key=True),
        Column("provider", ExactText(190), primary_key=True),
        Column("concurrency", BigInteger, nullable=False),
        Column("seen_at", BigInteger, nullable=False),
        Column("alive_until", BigInteger, nullable=False),
        **TABLE_OPTIONS,
    )
    op.create_table(
        "hai_reach_rate",
        Column("provider", ExactText(190), primary_key=True),
        Column("buckets_json", LONG_TEXT, nullable=False),
        **TABLE_OPTIONS,
    )

    pending = ["status"] if op.get_context().dialect.name == "mysql" else []
    waiting = "next_attempt_at IS NOT NULL"
    _index("hai_reach_due", [*pending, "provider", "priority", "next_attempt_at"], waiting)
    _index("hai_reach_expiring", [*pending, "expires_at"], f"expires_at IS NOT NULL AND {waiting}")
    _index("hai_reach_held", ["held_zone", "provider", "next_attempt_at"], "held_zone IS NOT NULL")
    _index("hai_reach_by_batch", ["batch", "queue_id"], "batch IS NOT NULL")
    _index("hai_reach_dedupe", ["dedupe_hash"], "dedupe_hash IS NOT NULL", unique=True)


def _index(name: str, columns: list[str], where: str, unique: bool = False) -> None:
    op.create_index(
        name,
        "hai_reach_send_log",
        columns,
        unique=unique,
        postgresql_where=text(where),
        sqlite_where=text(where),
    )
