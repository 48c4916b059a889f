"""Chooses the files that a batch's table reads. Callers have checked that the user owns it."""

from collections.abc import Sequence

import msgspec

from portal import housekeeping
from portal.db import write
from portal.jobs import notify
from portal.jobs.models import Batch
from portal.refusals import Refusal
from roost.answer_records import Sources, Suggestion

from . import cache, sources, suggestions
from .models import Sheet

MAX_SOURCES = 10
_CHOSEN_FOR_A_NEWCOMER = 3
_CHORE_SECONDS = 0.2  # of work, and then as long a pause


def of(batch: Batch) -> Sheet:
    """Its suggestions are made again as the first results arrive, at the end, and after a rerun."""
    few = 2 * suggestions.SAMPLES
    ended = min(batch.completed, few), min(batch.failed, few), batch.completed.bit_length()
    state = f"{ended} {batch.revision} {batch.finished is None}"
    sheet = Sheet.objects.filter(batch=batch).first()
    if sheet and sheet.suggested_at == state:
        return sheet
    found = suggestions.suggest(batch)
    with write():
        sheet = cache.lock(batch)
        sheet.suggested_at = state
        if found:  # while everything runs again, the earlier ones are the best guess
            sheet.suggestions = msgspec.to_builtins(found)
        _save(sheet, batch, None if sheet.automatic else sheet.sources)
    return sheet


def described(sheet: Sheet) -> Sources:
    suggested = [each for each in all_suggestions(sheet) if each.names]
    return Sources(sources=sheet.sources, automatic=sheet.automatic, suggestions=suggested)


def all_suggestions(sheet: Sheet) -> list[Suggestion]:
    return msgspec.convert(sheet.suggestions, list[Suggestion])


def choose(batch: Batch, typed: Sequence[str] | None) -> Sheet:
    """None leaves the choice to the portal."""
    if typed and len(typed) > MAX_SOURCES:
        raise Refusal(f"A table reads at most {MAX_SOURCES} files of each job.", code="bad_source")
    chosen = None if typed is None else [sources.checked(batch, each) for each in typed]
    of(batch)
    with write():
        sheet = cache.lock(batch)
        _save(sheet, batch, chosen)
        notify.publish("batch", [batch.pk])
    return sheet


def _save(sheet: Sheet, batch: Batch, chosen: list[str] | None) -> None:
    sheet.automatic = chosen is None
    if chosen is None:
        useful = [each.source for each in described(sheet).suggestions if each.source != "stderr"]
        chosen = useful[:_CHOSEN_FOR_A_NEWCOMER]
    if chosen != sheet.sources:
        cache.keep_only(batch, chosen)
    sheet.sources = list(dict.fromkeys(chosen))
    sheet.save()


def read(batch: Batch, sheet: Sheet, seconds: float) -> cache.Cache:
    """What is left after `seconds` is housekeeping's to read."""
    parts = [cache.FACTS, cache.PARAMETERS, *map(cache.part_of, sheet.sources)]
    found = cache.Cache(batch, parts, seconds)
    if sheet.behind == found.progress.is_complete:
        sheet.behind = not sheet.behind
        with write():
            sheet.save(update_fields=["behind"])
    return found


def catch_up() -> None:
    """A chore: goes on with the tables that were opened and are not complete, each in turn."""
    behind = Batch.objects.filter(sheet__behind=True).defer("source").select_related("sheet")
    while batches := list(behind.all()):
        for batch in batches:
            read(batch, batch.sheet, _CHORE_SECONDS)
            notify.publish("batch", [batch.pk])
            if housekeeping.stopping.wait(_CHORE_SECONDS):
                return
