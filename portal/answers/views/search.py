"""The Logs page. Each request searches one stretch, and the page asks for the next."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from portal.answers import search
from portal.jobs.views.batch import BatchTab
from portal.pages import query
from portal.pages.access import visitor
from portal.pages.replies import is_htmx

HITS_PER_PAGE = 100
_SECONDS = 0.08


class SearchScreen(BatchTab):
    template, tab = "answers/search.html", "search"


def page(request: HttpRequest, batch: int) -> HttpResponse:
    screen, asked = SearchScreen(request.GET, batch), request.GET
    found, text = screen.found(visitor(request)), query.text(asked, "text")
    streams = [each for each in search.STREAMS if each == asked.get("stream")] or search.STREAMS
    context: dict[str, Any] = {"text": text, "stream": asked.get("stream"), "batch": found}
    if text:
        earlier, partly = (query.number(asked, name) or 0 for name in ("hits", "partly"))
        after = query.number(asked, "after")
        stretch = search.find(found, text, streams, after, HITS_PER_PAGE - earlier, _SECONDS)
        hits, partly = earlier + len(stretch.hits), partly + stretch.partly_searched
        context |= {
            "stretch": stretch,
            "hits": hits,
            "partly": partly,
            "limit": search.MAX_LOG_BYTES,
            "goes_on": stretch.after is not None and hits < HITS_PER_PAGE,
            "further": query.changed(asked, after=stretch.after, hits=hits, partly=partly),
            "next": query.changed(asked, after=stretch.after, hits=None, partly=None),
        }
    if is_htmx(request):
        return render(request, "answers/hits.html", context)
    del context["batch"]
    return screen.page(request, **context)
