"""Tells what schema a database holds, and creates or upgrades it."""

import asyncio
import functools
import threading
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from reach.model.entry import SchemaStatus
from reach.model.errors import config_error
from reach.storage.drivers.base import Database, Transaction
from reach.storage.schema import VERSION, VERSION_TABLE, metadata, secrets
from reach.storage.sql.statement import Statement

_ADVICE = {
    "empty": "The tables will be created at the first start, or by `reach db upgrade`.",
    "current": "The schema is up to date.",
    "older": "The tables are from an older Reach. Stop all nodes, back up the database and run "
    "`reach db upgrade`.",
    "newer": "The tables are from a newer Reach. Upgrade Reach on this node.",
    "foreign": (
        "The database has hai_reach_* tables that Reach did not create, or that were changed. "
        "Rename or drop them, or set `database` to another database."
    ),
}
_COLUMN_QUERIES = {
    "sqlite": (
        "SELECT t.name AS table_name, c.name AS column_name "
        "FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table' AND substr(t.name, 1, 10) = 'hai_reach_'"
    ),
    "postgresql": (
        "SELECT t.relname AS table_name, c.attname AS column_name "
        "FROM pg_class t JOIN pg_attribute c ON c.attrelid = t.oid "
        "WHERE t.relname ~ '^hai_reach_' AND t.relkind IN ('r', 'p') AND pg_table_is_visible(t.oid)"
    ),
    "mysql": (
        "SELECT table_name AS table_name, column_name AS column_name "
        "FROM information_schema.columns "
        "WHERE table_schema = DATABASE() AND LEFT(table_name, 10) = 'hai_reach_'"
    ),
}
_VERSION_QUERY = f"SELECT version_num FROM {VERSION_TABLE}"
_select_columns = Statement(lambda sql: sa.text(_COLUMN_QUERIES[sql.dialect]))
_select_version = Statement(lambda sql: sa.text(_VERSION_QUERY))
_alembic_in_use = threading.Lock()  # Alembic keeps its state in module globals


async def schema_status(database: Database) -> SchemaStatus:
    async def look(transaction: Transaction) -> SchemaStatus:
        columns = _column_pairs(await transaction.rows(_select_columns))
        versioned = (VERSION_TABLE, "version_num") in columns
        return _classify(columns, await transaction.column(_select_version) if versioned else [])

    # A look must not leave a file that only its owner, perhaps root, can open.
    return _classify((), []) if database.is_yet_to_be_created() else await database.read(look)


async def ensure_schema(database: Database, *, upgrade: bool = False) -> SchemaStatus:
    """Create the tables if there are none. Existing ones change only with `upgrade`."""
    status = await schema_status(database)
    if status.state != "current":
        # Even "foreign" is looked at again under the lock: another node may be half-way through.
        await asyncio.to_thread(_migrate_alone, database, upgrade)
        status = await schema_status(database)
    if status.state != "current":
        raise config_error(status.advice)
    return status


def _column_pairs(rows: Iterable[Mapping[Any, Any]]) -> set[tuple[str, str]]:
    return {(row["table_name"], row["column_name"]) for row in rows}


def _classify(columns: Collection[tuple[Any, ...]], versions: list[str]) -> SchemaStatus:
    version = str(versions[0]) if len(versions) == 1 else None
    state: Any = "foreign"
    if version == VERSION:
        declared = ((table.name, c.name) for table in metadata.sorted_tables for c in table.c)
        state = "current" if all(column in columns for column in declared) else "foreign"
    elif version and version.isdecimal():
        state = "older" if int(version) < int(VERSION) else "newer"
    elif not versions and not any(table in metadata.tables for table, _ in columns):
        state = "empty"
    return SchemaStatus(state, version, VERSION, _ADVICE[state])


def _migrate_alone(database: Database, upgrade: bool) -> None:
    with _alembic_in_use:
        database.change_schema(functools.partial(_migrate, database.dialect, upgrade))


def _migrate(dialect: str, upgrade: bool, connection: sa.Connection) -> None:
    from alembic import command, config, util

    columns = _column_pairs(connection.execute(sa.text(_COLUMN_QUERIES[dialect])).mappings())
    versioned = (VERSION_TABLE, "version_num") in columns
    versions = list(connection.scalars(sa.text(_VERSION_QUERY))) if versioned else []
    state = _classify(columns, versions).state
    if dialect == "mysql" and versioned and not versions and _drop_if_unused(connection, columns):
        state = "empty"
    if dialect == "mysql" and state == "older" and _are_unused(connection, columns):
        state = "empty"  # a first start was killed between two migrations
    if state == "empty" or (state == "older" and upgrade):
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "reach.storage:migrations")
        try:
            command.upgrade(settings, "head")
        except util.CommandError:
            raise config_error(_ADVICE["foreign"]) from None


def _drop_if_unused(connection: sa.Connection, columns: Collection[tuple[Any, ...]]) -> bool:
    """MySQL commits each CREATE, so a node killed at its first start leaves some empty tables."""
    if not _are_unused(connection, columns):
        return False
    for table in _own_tables(columns):
        table.drop(connection)
    return True


def _are_unused(connection: sa.Connection, columns: Collection[tuple[Any, ...]]) -> bool:
    filled_by_use = (table for table in _own_tables(columns) if table is not secrets)
    first_rows = (sa.select(1).select_from(table).limit(1) for table in filled_by_use)
    return not any(map(connection.scalar, first_rows))


def _own_tables(columns: Collection[tuple[Any, ...]]) -> list[sa.Table]:
    return [metadata.tables[name] for name in metadata.tables.keys() & {c[0] for c in columns}]
