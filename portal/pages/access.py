"""Who is asking for a page. LoginRequiredMiddleware has already turned strangers away."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

from django.http import HttpRequest, HttpResponse

from portal.accounts.models import User
from portal.audit import origin
from portal.refusals import Refusal

P = ParamSpec("P")
View = Callable[Concatenate[HttpRequest, P], HttpResponse]


def visitor(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


def require_admin(user: User) -> None:
    origin.current().used_admin_rights = True
    if not user.is_admin:
        raise Refusal("Only an admin may do this.", code="admins_only", status=403)


def for_admins(view: View[P]) -> View[P]:
    @wraps(view)
    def guarded(request: HttpRequest, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponse:
        require_admin(visitor(request))
        return view(request, *args, **kwargs)

    return guarded
