"""How a page hears what came of a button."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render


def is_htmx(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers


def toast(request: HttpRequest, message: str, level: str, status: int = 200) -> HttpResponse:
    response = render(request, "parts/toast.html", {"message": message, "level": level})
    response.status_code = status
    response["HX-Retarget"], response["HX-Reswap"] = "#toasts", "beforeend"
    return response


def done(request: HttpRequest, message: str, then: str) -> HttpResponse:
    """A live page posts through htmx and stays where it is. Any other goes on to `then`."""
    if is_htmx(request):
        return toast(request, message, "success")
    messages.success(request, message)
    return redirect(then)
