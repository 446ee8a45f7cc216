"""How long `reach db upgrade` takes on a large table that the first schema holds."""

import time

import reach
from tests.compatibility.released import create_schema
from tests.support.crowd import insert_rows


def upgrade(lab):
    count = lab.scaled(1_000_000)
    yield "Database", f"{count:,} messages"
    for kind in ("sqlite", "postgres", "mariadb", "mysql"):
        with lab.database(kind) as database:
            create_schema(database, "0001")
            insert_rows(database, "sent", count, "sent", "email", distinct=True)
            started = time.perf_counter()
            reach.Reach({"database": database.url}).db.upgrade().unwrap()
            seconds = time.perf_counter() - started
            [(hashed,)] = database.execute("SELECT count(to_hash) FROM hai_reach_send_log")
        if hashed != count:
            raise RuntimeError(f"the upgrade indexed {hashed} of {count} recipients")
        yield kind, f"{seconds:.0f} s"
        lab.stop_servers()


TABLES = {"upgrade": upgrade}
