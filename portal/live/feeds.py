"""A feed tells one open page what has changed since it last told it anything."""

from typing import Any, ClassVar, NamedTuple, Protocol

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.safestring import mark_safe

from portal.accounts.models import User
from portal.jobs.notify import Change
from portal.pages.access import visitor

Message = dict[str, Any]


class Feed(Protocol):
    def follows(self, change: Change) -> bool:
        """Runs on the thread that committed, so it must be quick and ask nothing."""

    def advance(self, user: User) -> Message:
        """The first message is a snapshot; an empty one means no news. May raise Refusal."""


class Part(NamedTuple):
    """One element of a live page. Its template has a single root, with `id="{{ id }}"`.

    It is drawn again only when its context is no longer equal, so the context holds values and
    never model instances, which are equal whenever their keys are.
    """

    id: str
    template: str
    context: dict[str, Any]

    def html(self) -> str:
        return render_to_string(self.template, {"id": self.id, **self.context}).strip()


# The id of an element of the page, and the parts that are its children.
Regions = dict[str, list[Part]]


class Screen:
    """A live page. The same regions give its first HTML, the snapshot and every update."""

    template: ClassVar[str]

    def __init__(self, query: QueryDict) -> None:
        self.query = query
        self._parts: dict[str, Part] = {}
        self._order: dict[str, list[str]] = {}

    def follows(self, change: Change) -> bool:
        raise NotImplementedError

    def regions(self, user: User) -> Regions:
        raise NotImplementedError

    def advance(self, user: User) -> Message:
        regions = self.regions(user)
        parts = {part.id: part for region in regions.values() for part in region}
        order = {name: [part.id for part in region] for name, region in regions.items()}
        changes = {
            "html": {id: part.html() for id, part in parts.items() if self._parts.get(id) != part},
            "order": {name: ids for name, ids in order.items() if self._order.get(name) != ids},
        }
        self._parts, self._order = parts, order
        return {key: value for key, value in changes.items() if value}

    def page(self, request: HttpRequest, **context: Any) -> HttpResponse:
        """Its socket is at the page's own address, under /live."""
        regions = {
            name: mark_safe("".join(part.html() for part in parts))
            for name, parts in self.regions(visitor(request)).items()
        }
        live = {"url": f"/live{request.get_full_path()}", **regions}
        return render(request, self.template, {"live": live, "screen": self, **context})
