"""Tokens and credentials: shown once, stored as a digest."""

import hashlib
import secrets


def new_secret(prefix: str) -> str:
    """Letters, digits and underscores only, so that it survives shells, URLs and double clicks."""
    return f"{prefix}_{secrets.token_hex(24)}"


def digest(secret: str) -> str:
    # The secrets are long and random, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
