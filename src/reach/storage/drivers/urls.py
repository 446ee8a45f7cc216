"""Database URLs, as hosting providers print them, turned into a driver's arguments."""

import os
import re
import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode

import sqlalchemy as sa

from reach.model.errors import ReachError, config_error

# Options for other clients. asyncpg would send them to the server as settings.
_FOREIGN_POSTGRES_OPTIONS = {
    "channel_binding",
    "connect_timeout",
    "connection_limit",
    "gssencmode",
    "keepalives",
    "keepalives_count",
    "keepalives_idle",
    "keepalives_interval",
    "pgbouncer",
    "pool_timeout",
    "schema",
    "supa",
    "uselibpqcompat",
}
_POSTGRES_MODE_ALIASES = {"true": "require", "no-verify": "require", "false": "disable"}


@dataclass(frozen=True, slots=True, repr=False)
class PostgresUrl:
    arguments: dict[str, Any]
    says_pooled: bool


def unreadable_url(example: str) -> ReachError:
    return config_error(
        f"database: the URL cannot be read. Write {example}, with special characters "
        "percent-encoded, and check its options."
    )


def read_postgres_url(text: str) -> PostgresUrl:
    address, _, query = _escape_at_signs(text).partition("://")[2].partition("?")
    options = dict(parse_qsl(query))
    says_pooled = options.get("pgbouncer") == "true"
    if options.get("schema", "public") != "public":
        options["search_path"] = options["schema"]
    alias = options.pop("ssl", None)
    if mode := options.get("sslmode", alias):
        options["sslmode"] = _POSTGRES_MODE_ALIASES.get(mode, mode)
    arguments: dict[str, Any] = {}
    if _trusts_system_roots(options):
        arguments["ssl"] = _tls_context(None, options.get("sslcert"), options.get("sslkey"))
    kept = {key: value for key, value in options.items() if key not in _FOREIGN_POSTGRES_OPTIONS}
    arguments["dsn"] = f"postgresql://{address}?{urlencode(kept)}"
    return PostgresUrl(arguments, says_pooled)


def _trusts_system_roots(options: dict[str, str]) -> bool:
    """asyncpg itself verifies only against a file."""
    if roots := options.get("sslrootcert") or os.environ.get("PGSSLROOTCERT"):
        return roots == "system"
    own_roots = os.path.expanduser("~/.postgresql/root.crt")
    return options.get("sslmode") == "verify-full" and not os.path.exists(own_roots)


def read_mysql_url(text: str) -> dict[str, Any]:
    try:
        url = sa.make_url(_escape_at_signs(text))
    except (ValueError, sa.exc.ArgumentError):
        url = None
    if url is None or not url.database:
        raise unreadable_url("mysql://user:password@host:3306/name")
    query = {
        key.lower().replace("-", "").replace("_", ""): str(value)
        for key, value in url.query.items()
    }
    options = {
        "host": url.host or "localhost",
        "port": url.port or 3306,
        "user": url.username,
        "password": (url.password or "").encode(),
        "database": url.database,
        "charset": "utf8mb4",
        "unix_socket": query.pop("unixsocket", None),
        "ssl": _mysql_tls(query),
        # Without TLS, MySQL needs this for a user's first login after each restart.
        "allow_public_key_retrieval": True,
    }
    if unknown := query.keys() - {"charset", "reconnect"}:
        raise config_error(
            f"database: the URL option {min(unknown)!r} is not known. "
            "Use ssl-mode, ssl-ca, ssl-cert, ssl-key or unix_socket."
        )
    return options


def _mysql_tls(query: dict[str, str]) -> ssl.SSLContext | None:
    """Take the TLS options out of `query`."""
    modes = [query.pop(key) for key in ("sslmode", "sslaccept", "ssl") if key in query]
    authority, certificate, key = (query.pop(f"ssl{name}", None) for name in ("ca", "cert", "key"))
    implied = "verify_ca" if authority else "required" if certificate else "disabled"
    mode = modes[0].lower().replace("-", "_") if modes else implied
    if mode in ("disabled", "disable", "false"):
        return None
    context = _tls_context(authority, certificate, key)
    # Any other word gets the strictest check.
    if mode in ("required", "require", "preferred", "verify_ca"):
        context.check_hostname = False
        if mode != "verify_ca" and not authority:
            context.verify_mode = ssl.CERT_NONE
    return context


def _tls_context(authority: str | None, certificate: str | None, key: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, key)
    except OSError as error:
        raise config_error(f"database: a TLS file cannot be read ({error.strerror}).") from None
    return context


def _escape_at_signs(url: str) -> str:
    """The drivers split at the first @, and would look up the rest of a password as a host."""
    return re.sub(r"@(?=[^/?]*@)", "%40", url)
