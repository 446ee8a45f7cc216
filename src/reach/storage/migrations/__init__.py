"""Alembic migrations, run by `reach.storage.migrate`."""
