"""How plots and search hits are shown."""

import re

from django import template
from django.utils.html import format_html

register = template.Library()

# For a saved plot. On a page, answers.css sets colours that suit the dark scheme too.
_COLOURS = ("#0d7a73", "#c2570c", "#3b5fc0", "#b0327f", "#6b7d0f", "#7c4dc4", "#8a5a2b", "#5a656e")


@register.filter
def colour(number: int) -> str:
    return _COLOURS[number]


@register.filter
def marked(line: str, text: str) -> str:
    if not (found := re.search(re.escape(text), line, re.IGNORECASE)):
        return line
    return format_html("{}<mark>{}</mark>{}", line[: found.start()], found[0], line[found.end() :])
