"""The Storage pages: one's own, a batch's, and everyone's for admins."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from portal.jobs import access
from portal.pages import query
from portal.pages.access import for_admins, visitor
from portal.pages.forms import refusals_on
from portal.pages.replies import done
from roost import storage_records as records

from . import actions, deleting, leftovers, queries, retention
from .forms import PolicyForm, QuotaForm

OWN, EVERYONE = "/storage/", "/storage/all/"
SHOWN = 50


@require_GET
def own(request: HttpRequest) -> HttpResponse:
    user, start = visitor(request), min(query.number(request.GET, "after") or 0, 2**40)
    order = "oldest" if request.GET.get("order") == "oldest" else "largest"
    found = queries.finished_batches(user, order, start, SHOWN + 1)
    context = {
        "storage": queries.storage(user),
        "batches": found[:SHOWN],
        "order": order,
        "further": start + SHOWN if len(found) > SHOWN else None,
    }
    return render(request, "space/own.html", context)


@require_POST
def drop_unused(request: HttpRequest) -> HttpResponse:
    leftovers.drop_unused(visitor(request))
    return done(request, "Your unused uploads are dropped.", OWN)


@require_GET
def of_batch(request: HttpRequest, batch: int) -> HttpResponse:
    found = access.batch_for(visitor(request), batch)
    context = {"row": queries.stored_batch(found), "unmirrored": deleting.awaits_mirror(found)}
    return render(request, "space/batch.html", context)


@require_POST
def keep(request: HttpRequest, batch: int) -> HttpResponse:
    kept = request.POST.get("kept") != "no"
    retention.keep(visitor(request), batch, kept)
    then = OWN if "listed" in request.POST else f"/batches/{batch}/storage/"
    return done(request, f"Batch {batch} is {'kept' if kept else 'no longer kept'}.", then)


@require_POST
def delete(request: HttpRequest, batch: int) -> HttpResponse:
    deleting.delete(visitor(request), batch, force="force" in request.POST)
    return done(request, f"Batch {batch} is deleted. Its space is being freed.", OWN)


@require_http_methods(["GET", "POST"])
@for_admins
def everyone(request: HttpRequest) -> HttpResponse:
    found = queries.everyone()
    current = {"default_quota": found.default_quota, "retention_days": found.retention_days}
    policy = PolicyForm(request.POST if "default_quota" in request.POST else None, initial=current)
    quota = QuotaForm(request.POST if "kind" in request.POST else None)
    if policy.is_valid():
        actions.set_policy(records.Policy(**policy.cleaned_data))
        return done(request, "The policy is saved.", EVERYONE)
    if quota.is_valid():
        kind, name, amount = (quota.cleaned_data[each] for each in ("kind", "name", "quota"))
        with refusals_on(quota, "name"):
            if "clear" in request.POST:
                actions.clear_quota(kind, name)
            else:
                actions.set_quota(kind, name, amount)
            return done(request, f"The quota of {name} is saved.", EVERYONE)
    context = {"all": found, "policy_form": policy, "quota_form": quota}
    return render(request, "space/everyone.html", context)


urlpatterns = [
    path("storage/", own),
    path("storage/unused/drop/", drop_unused),
    path("storage/all/", everyone),
    path("batches/<int:batch>/storage/", of_batch),
    path("batches/<int:batch>/keep/", keep),
    path("batches/<int:batch>/delete/", delete),
]
