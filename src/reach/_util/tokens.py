"""Seals a few values into text for a URL, which only the holder of a secret can read or make."""

import base64
import contextlib
import json
from collections.abc import Sequence
from typing import Any

from pydantic import SecretStr

MAX_TOKEN_LENGTH = 4096
_BLOCK = 16
_FORMAT = "a"


class Tokens:
    """Tokens are in mail that has been sent, so their format and their keys can never change.

    A token of one `purpose` is worthless for another. AES-SIV needs no nonce, so a key does not
    wear out however many tokens it seals.
    """

    def __init__(self, secrets: Sequence[SecretStr], purpose: str) -> None:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        info = f"reach token: {purpose}".encode()
        self._ciphers = [
            AESSIV(HKDF(SHA256(), 64, None, info).derive(secret.get_secret_value().encode()))
            for secret in secrets
        ]
        self._wrong_key = InvalidTag

    def seal(self, *values: str | int | None) -> str:
        plain = json.dumps(values, ensure_ascii=False, separators=(",", ":")).encode()
        padding = b" " * (-len(plain) % _BLOCK)  # blurs the length of an address
        return _as_text(self._ciphers[0].encrypt(plain + padding, None))

    def open(self, token: object) -> list[Any] | None:
        """The sealed values, or None for anything but a whole token of ours."""
        if not isinstance(token, str) or len(token) > MAX_TOKEN_LENGTH:
            return None
        try:
            sealed = base64.urlsafe_b64decode(token[:-1] + "==")
        except ValueError:
            return None
        if len(sealed) < 2 * _BLOCK or _as_text(sealed) != token:
            return None
        for cipher in self._ciphers:
            with contextlib.suppress(self._wrong_key):
                return list(json.loads(cipher.decrypt(sealed, None)))
        return None


def _as_text(sealed: bytes) -> str:
    """It ends in a letter, since mail readers leave a final `-` or `_` out of a link."""
    return base64.urlsafe_b64encode(sealed).decode().rstrip("=") + _FORMAT
