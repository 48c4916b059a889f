"""The pages that say no."""

import sys
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.template import loader

from portal import outages
from portal.middleware import refuse_nul
from portal.pages.replies import is_htmx, toast
from portal.refusals import Refusal

_TITLES = {403: "That is not yours to do", 404: "Nothing roosts here"}


def _refuse(request: HttpRequest, status: int, code: str, message: str) -> HttpResponse:
    if request.path.startswith("/api/") or request.headers.get("Accept") == "application/json":
        return JsonResponse({"detail": message, "code": code}, status=status)
    if is_htmx(request):
        return toast(request, message, "error", status)
    context = {"title": _TITLES.get(status, "That did not work"), "message": message}
    return render(request, "error.html", {**context, "status": status}, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    message = "The request is malformed or too large. Go back, reload the page and try again."
    return _refuse(request, 400, "bad_request", message)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _refuse(request, 403, "forbidden", "Your account may not do this. Ask an admin.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _refuse(request, 404, "not_found", f"There is nothing at {request.path[:200]}.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "This page is out of date, or cookies are blocked. Reload it and try again."
    return _refuse(request, 403, "stale_form", message)


def server_error(request: HttpRequest) -> HttpResponse:
    """Renders without the request, since the database may be what failed."""
    message = "The portal met an error, and wrote it to its log. Try again, or tell an admin."
    outage = outages.refusal(sys.exception())
    told = outage or Refusal(message, "server_error", 500)
    headers = {"Retry-After": outages.RETRY_AFTER} if outage else {}
    if request.path.startswith("/api/") or request.headers.get("Accept") == "application/json":
        return JsonResponse(told.as_json(), status=told.status, headers=headers)
    context = {"title": "Something went wrong", "message": told.message, "status": told.status}
    page = loader.render_to_string("error.html", context)
    return HttpResponse(page, status=told.status, headers=headers)


class RefusalMiddleware:
    """Lets a page's view raise Refusal, as the API's views do."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self.get_response(request)
        if is_htmx(request) and response.status_code == 302:
            # The session has ended. Left alone, htmx would put the sign-in page inside this one.
            return HttpResponse(headers={"HX-Refresh": "true"})
        return response

    def process_view(self, request: HttpRequest, *view: object) -> HttpResponse | None:
        """For the fields that no Form reads."""
        try:
            if request.method == "POST" and not request.path.startswith("/api/"):
                refuse_nul(dict(request.POST.lists()))
        except Refusal as refusal:
            return self.process_exception(request, refusal)
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, Refusal):
            response = _refuse(request, error.status, error.code, error.message)
            for name, value in error.headers.items():
                response[name] = value
            return response
        return None
