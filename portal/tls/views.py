"""The authority's certificate, which is no secret."""

from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from . import authority


@login_not_required
@require_safe
def certificate(request: HttpRequest) -> HttpResponse:
    """The current one, or with ?pin= the one that an older token names."""
    own = authority.current()
    text = own.by_pin().get(request.GET.get("pin", own.pin))
    if text is None:
        raise Http404
    headers = {"Content-Disposition": 'attachment; filename="roost-ca.crt"'}
    return HttpResponse(text, "application/x-x509-ca-cert", headers=headers)
