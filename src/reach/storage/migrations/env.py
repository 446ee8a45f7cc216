import sqlalchemy as sa
from alembic import context

from reach.storage.schema import VERSION_TABLE

connection = context.config.attributes["connection"]
# Alembic would name the primary key, which makes MariaDB log a warning at every first start.
version = sa.Column("version_num", sa.String(32), primary_key=True)
sa.Table(VERSION_TABLE, sa.MetaData(), version).create(connection, checkfirst=True)

context.configure(connection=connection, version_table=VERSION_TABLE)
context.run_migrations()
