"""Joins forms to actions."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.forms import Form

from portal.refusals import Refusal


@contextmanager
def refusals_on(form: Form, field: str | None = None) -> Iterator[None]:
    """An action's refusal becomes an error of the form, which keeps what was typed."""
    try:
        yield
    except Refusal as refusal:
        form.add_error(field, refusal.message)
