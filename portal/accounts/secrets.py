"""Tokens and credentials: shown once, stored as a digest."""

import hashlib
import secrets

from portal.tls import authority


def new_secret(prefix: str) -> str:
    """Letters, digits and underscores only, so that it survives shells, URLs and double clicks."""
    return f"{prefix}_{secrets.token_hex(24)}"


def new_token(prefix: str) -> str:
    """A secret that ends in the pin of the portal's authority, whether or not it serves HTTPS."""
    return f"{new_secret(prefix)}_{authority.current().pin}"


def digest(secret: str) -> str:
    # The secrets are long and random, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
