"""Keeps users' text from steering a terminal."""

import re

# What moves the cursor, starts an escape sequence or reorders text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Lines and tabs are kept, and other control characters are spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
