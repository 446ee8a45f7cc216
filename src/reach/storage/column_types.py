"""Column types that behave alike on every database. Migrations use them: never change one."""

from typing import Any

from sqlalchemy import DateTime, Dialect, LargeBinary, String, Text, TypeDecorator
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeEngine

LONG_TEXT = Text().with_variant(mysql.LONGTEXT(), "mysql")
BYTES = LargeBinary().with_variant(mysql.LONGBLOB(), "mysql")
TIMESTAMP = DateTime(timezone=True).with_variant(mysql.DATETIME(fsp=6), "mysql")
TABLE_OPTIONS: dict[str, Any] = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4"}


class ExactText(TypeDecorator[str]):
    """Short text that is compared byte for byte: case, accents and trailing spaces count."""

    impl = String
    cache_ok = True

    def __init__(self, length: int) -> None:
        super().__init__(length)
        self.length = length

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[str]:
        if dialect.name == "postgresql":
            return Text(collation="C")
        if dialect.name == "mysql":
            mariadb = getattr(dialect, "is_mariadb", False)
            return String(self.length, "utf8mb4_nopad_bin" if mariadb else "utf8mb4_0900_bin")
        return String(self.length)
