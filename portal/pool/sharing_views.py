"""The Sharing page, and an admin's forms for users' shares, groups and named limits."""

from typing import Any

from django.forms import Form
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from portal.accounts.models import User
from portal.accounts.queries import user_named
from portal.jobs.notify import Change
from portal.live.feeds import Part, Regions, Screen
from portal.pages import query
from portal.pages.access import for_admins
from portal.pages.forms import refusals_on
from portal.pages.replies import done
from portal.pool import share_actions, usage
from portal.pool.models import Limit, UserShare
from portal.pool.sharing_forms import GroupForm, LimitForm, UserShareForm
from roost.pool_records import GroupShareChange, LimitChange, UserShareChange

USERS_SHOWN = 200


class SharingScreen(Screen):
    template = "pool/sharing.html"

    def __init__(self, asked: QueryDict) -> None:
        super().__init__(asked)
        self.search = query.text(asked, "user")

    def follows(self, change: Change) -> bool:
        return change.kind in ("batch", "pool_order")

    def regions(self, user: User) -> Regions:
        found = usage.sharing(user)
        users = [row for row in found.users if self.search.lower() in row.name.lower()]
        users.sort(key=lambda row: (not (row.cores or row.waiting), -row.usage_core_hours))
        tables: dict[str, dict[str, Any]] = {
            "users": {"rows": users[:USERS_SHOWN], "more": len(users[USERS_SHOWN:])},
            "groups": {"rows": found.groups},
            "limits": {"rows": found.limits},
        }
        rights = {"is_admin": user.is_admin}
        return {
            name: [Part(f"{name}-table", f"pool/sharing_{name}.html", table | rights)]
            for name, table in tables.items()
        }


def sharing(request: HttpRequest) -> HttpResponse:
    return SharingScreen(request.GET).page(request)


def _posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def _form_page(request: HttpRequest, form: Form, title: str, deletion: str = "") -> HttpResponse:
    context = {"form": form, "title": title, "deletion": deletion}
    return render(request, "pool/sharing_form.html", context)


@for_admins
@never_cache
def user_share(request: HttpRequest, name: str) -> HttpResponse:
    user = user_named(name)
    share = UserShare.objects.filter(user=user).first() or UserShare()
    form = UserShareForm(_posted(request), initial=vars(share))
    if user.is_admin:  # who always may
        del form.fields["may_run_local_jobs"]
    if form.is_valid():
        share_actions.change_user(user, UserShareChange(**form.cleaned_data))
        return done(request, f"The share of {user} is saved.", "sharing")
    return _form_page(request, form, f"The share of {user}")


@for_admins
@never_cache
def group(request: HttpRequest, name: str = "") -> HttpResponse:
    if name and "delete" in request.POST:
        share_actions.delete_group(name)
        return done(request, f"The group {name} is deleted.", "sharing")
    initial: dict[str, Any] = {"weight": 1, "members": []}
    if name:
        found = share_actions.group_named(name)
        initial = {**vars(found), "members": [each.username for each in found.members.all()]}
    form = GroupForm(_posted(request), initial=initial)
    if name:
        del form.fields["name"]
    if form.is_valid():
        given = form.cleaned_data
        members = {each.username for each in given["members"]}
        change = GroupShareChange(
            weight=given["weight"],
            max_cores=given["max_cores"],
            add=sorted(members),
            remove=sorted(set(request.POST.getlist("listed")) - members),
        )
        with refusals_on(form, None if name else "name"):
            saved = share_actions.change_group(name or given["name"], change, must_be_new=not name)
            return done(request, f"The group {saved} is saved.", "sharing")
    if not name:
        return _form_page(request, form, "New group")
    deletion = f"Delete the group {name}? Its members then share the pool one by one."
    return _form_page(request, form, f"The group {initial['name']}", deletion)


@for_admins
@never_cache
def limit(request: HttpRequest, name: str = "") -> HttpResponse:
    if name and "delete" in request.POST:
        share_actions.delete_limit(name)
        return done(request, f"The limit {name} is deleted.", "sharing")
    found = share_actions.limit_named(name) if name else Limit(name=query.text(request.GET, "name"))
    form = LimitForm(_posted(request), initial=vars(found))
    if name:
        del form.fields["name"]
    if form.is_valid():
        given = dict(form.cleaned_data)
        with refusals_on(form, None if name else "name"):
            named = given.pop("name", name)
            saved = share_actions.change_limit(named, LimitChange(**given), must_be_new=not name)
            return done(request, f"The limit {saved} is saved.", "sharing")
    if not name:
        return _form_page(request, form, "New limit")
    deletion = f"Delete the limit {found}? Jobs that name it are then no longer held back."
    return _form_page(request, form, f"The limit {found}", deletion)
