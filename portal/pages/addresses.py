"""The portal's address, for commands and links that are used away from this browser."""

from django.conf import settings
from django.http import HttpRequest


def portal_address(request: HttpRequest) -> str:
    """The public address if one is set; otherwise the one by which this browser came."""
    return next(iter(settings.CSRF_TRUSTED_ORIGINS), request.build_absolute_uri("/").rstrip("/"))
