"""What holds for every request that reaches Django."""

from collections.abc import Callable
from urllib.parse import unquote

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase, HttpResponsePermanentRedirect, JsonResponse
from django.middleware.common import CommonMiddleware

from portal.refusals import Refusal

Handler = Callable[[HttpRequest], HttpResponseBase]

POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)
MAX_PARAMETER_LENGTH = 8000  # SQLite refuses a search for more than 50,000 bytes


class _Redirect308(HttpResponsePermanentRedirect):
    status_code = 308


class Common(CommonMiddleware):
    """Adds a forgotten final slash without turning a POST into a GET."""

    response_redirect_class = _Redirect308


def content_security_policy(get_response: Handler) -> Handler:
    def add_header(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        response.setdefault("Content-Security-Policy", POLICY)
        return response

    return add_header


def refuse_unreadable(get_response: Handler) -> Handler:
    """Turns a request away by its head alone, before anything reads its body."""

    def check(request: HttpRequest) -> HttpResponseBase:
        if refusal := _fault(request):
            return JsonResponse(refusal.as_json(), status=refusal.status)
        return get_response(request)

    return check


def _fault(request: HttpRequest) -> Refusal | None:
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    if int(request.META.get("CONTENT_LENGTH") or 0) > limit:
        return Refusal(f"A request may have at most {limit // 2**20} MiB.", "too_large", 413)
    if "HTTP_TRANSFER_ENCODING" in request.META:  # Django would take its body for empty
        return Refusal("Send the body with a Content-Length.", "length_required", 411)
    return address_fault(request.path, request.META.get("QUERY_STRING", ""))


def refuse_nul(body: object) -> None:
    """Also on SQLite, whose rows must be able to move to PostgreSQL.

    The reader of a description's or a layer's `text` does that itself, and names the line.
    """
    pending = [body]
    while pending:
        match value := pending.pop():
            case str() if "\0" in value:
                raise Refusal("Text cannot hold a NUL character.", "invalid")
            case list():
                pending += value
            case dict():
                pending += [*value, *(each for name, each in value.items() if name != "text")]


def address_fault(path: str, query: str) -> Refusal | None:
    if "\0" in path or "%00" in query:
        return Refusal("An address cannot hold a NUL character.", "invalid")  # nor can PostgreSQL
    parts = [path, *(unquote(each.partition("=")[2]) for each in query.split("&"))]
    if max(map(len, parts)) > MAX_PARAMETER_LENGTH:
        most = f"{MAX_PARAMETER_LENGTH:,} characters"
        return Refusal(
            f"An address's path, and each parameter, may have at most {most}.", "invalid"
        )
    return None
