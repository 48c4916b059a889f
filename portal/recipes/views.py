"""The pages of templates: the list, the form that one is, and its owner's editor."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST
from msgspec.structs import replace

from portal.jobs import definitions
from portal.jobs.access import owned_batch
from portal.pages import query
from portal.pages.access import visitor
from portal.pages.replies import done

from . import queries, running, saving
from .candidates import candidates
from .forms import EditForm, FillForm

TEMPLATES_PER_PAGE = 100


def listing(request: HttpRequest) -> HttpResponse:
    after = query.number(request.GET, "after")
    rows, last = queries.rows(visitor(request), after, TEMPLATES_PER_PAGE)
    context = {"rows": rows, **query.pager(request.GET, last)}
    return render(request, "recipes/list.html", context)


def fill(request: HttpRequest, template: int) -> HttpResponse:
    user = visitor(request)
    found = queries.usable(user, template)
    form = FillForm(request.POST or None, queries.fields_of(found))
    if form.is_valid():
        with form.refusing():
            return redirect(
                "batch", running.run(user, found, form.run(), form.cleaned_data["key"]).pk
            )
    return render(request, "recipes/fill.html", {"row": queries.detail(user, found), "form": form})


def edit(
    request: HttpRequest, template: int | None = None, batch: int | None = None
) -> HttpResponse:
    """Of a template, or of a new one from a batch."""
    user = visitor(request)
    found = None if template is None else queries.owned(user, template)
    row = found and queries.detail(user, found)
    steps = []
    if found and row:
        source, origin = queries.source_of(found), found.origin_id
        initial = {"name": row.name, "about": row.about, "groups": row.groups}
    else:
        source, origin = saving.starting_point(user, batch or 0)
        made_from = owned_batch(user, batch or 0)
        initial = {"name": made_from.name[:200], "groups": []}
        if not request.POST:
            newest = definitions.newest(made_from)
            steps = [definitions.of(each, newest) for each in made_from.steps.defer("definition")]
    groups = {*queries.groups_open_to(user).values_list("name", flat=True), *initial["groups"]}
    typed = replace(source, text=request.POST.get("text", source.text))
    offered = candidates(typed, origin, steps)
    initial["text"] = source.text
    form = EditForm(
        request.POST or None, initial, sorted(groups), row.fields if row else [], offered
    )
    if form.is_valid() and "refresh" not in request.POST:
        with form.refusing():
            saved, findings = saving.save(user, found, form.change(batch))
            for finding in findings:
                messages.warning(request, finding.message)
            messages.success(request, "Saved. This is the form that others get.")
            return redirect("template", saved.pk)
    context = {"row": row, "batch": batch, "form": form, "source": source}
    return render(request, "recipes/edit.html", context)


@require_POST
def delete(request: HttpRequest, template: int) -> HttpResponse:
    saving.delete(queries.owned(visitor(request), template))
    return done(request, "Deleted the template. Its batches are kept.", "templates")
