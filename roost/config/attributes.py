"""What the configuration puts into the ads: policy expressions and STARTD_ATTRS."""

import difflib
import re
from collections.abc import Iterable, Sequence

from roost import classad
from roost.protocol import AdText
from roost.submit.findings import shown

from .catalogue import HELPERS, POLICY_ATTRIBUTES, SENSED_ATTRIBUTES
from .table import NAME, Table

MAX_AD_CHARACTERS = 2**20
_WHEN_EMPTY = {"START": "true", "CONTINUE": "true", "WANT_VACATE": "true"}
_WHEN_EMPTY |= {"WANT_SUSPEND": "SUSPEND", "MACHINE_MAX_VACATE_TIME": "600"}
_WHEN_EMPTY |= {"RANK": "0", "MAXJOBRETIREMENTTIME": "0"}
_USUAL_ATTRIBUTES = (
    *SENSED_ATTRIBUTES,
    *("State", "Activity", "EnteredCurrentState", "EnteredCurrentActivity", "CurrentTime"),
    *("JobStart", "TotalJobRunTime", "TotalJobSuspendTime", "MemoryUsage", "DiskUsage"),
    *("CpusUsage", "RequestCpus", "RequestGpus", "RequestMemory", "RequestDisk", "Owner"),
    *("GpusUsage", "NumJobStarts", "JobStartDate", "MachineMaxVacateTime"),
)
_SPELLINGS = {name.lower(): name for name in _USUAL_ATTRIBUTES}
_MEANT = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_MEANT |= {name.lower(): f"$({name})" for name in HELPERS if name.lower() not in _SPELLINGS}
# A name in mixed case, such as MachineOwner, is more likely an attribute than text.
_UNQUOTED = re.compile(
    r"\b(?i:Owner|User|AcctGroup|JobBatchName|Machine|MachineGroup|OpSys|Arch|State|Activity)"
    r"\s*(?:==|!=|=[?!]=)\s*([A-Za-z][a-z\d_]*|[A-Z][A-Z\d_]*)\b(?![.(])"
)


def _most_specific(table: Table, name: str, prefixes: Sequence[str]) -> str:
    return next((prefix + name for prefix in prefixes if table.has(prefix + name)), name)


def policy(table: Table, prefixes: Sequence[str] = ()) -> AdText:
    """`prefixes` are those of one slot, the most specific first."""
    found = {}
    for setting, attribute in POLICY_ATTRIBUTES.items():
        name = _most_specific(table, setting, prefixes)
        found[attribute] = table.expression(name) or _WHEN_EMPTY.get(setting, "false")
        _check_kind(table, name, found[attribute])
        _point_out_slips(table, name, found[attribute])
    if (ceiling := table.real("MAX_LOAD")) is not None:
        below = f"LoadAvg <= {ceiling}"
        found["Start"] = below if found["Start"] == "true" else f"({found['Start']}) && {below}"
    return found


def _check_kind(table: Table, name: str, text: str) -> None:
    expression = classad.parse(text)
    if not expression.references.all and isinstance(expression.evaluate(), str):
        table.refuse(name, "is a string. Write the expression without the double quotes.")


def _point_out_slips(table: Table, name: str, text: str) -> None:
    """Only a warning, and only of near misses: a job or a probe may bring any attribute."""
    references = classad.parse(text).references
    for word in sorted((references.bare | references.my) - _SPELLINGS.keys())[:50]:
        near = difflib.get_close_matches(word, _SPELLINGS, n=1, cutoff=0.88)
        meant = _MEANT.get(word) or (near and _SPELLINGS[near[0]])
        if meant and word not in (each.lower() for each in table.words("STARTD_ATTRS")):
            problem = f'reads "{word}", which Roost does not set. Did you mean {meant}?'
            table.warn(name, problem, "unknown-attribute")
    for word in _UNQUOTED.findall(text)[:50]:
        is_attribute = word.lower() in _SPELLINGS or table.has(word)
        if word.lower() in references.bare and not is_attribute:
            problem = (
                f'reads {word} as an attribute. If it is text, write "{word}" in double quotes.'
            )
            table.warn(name, problem, "unquoted-text")


def published(table: Table, prefixes: Sequence[str] = ()) -> AdText:
    found = {}
    for listing in ("STARTD_EXPRS", "STARTD_ATTRS", *(f"{p}STARTD_ATTRS" for p in prefixes)):
        for name in table.words(listing) if table.has(listing) else ():
            if not NAME.fullmatch(name):
                table.refuse(listing, f"lists {shown(name)}, which is not a name.")
            elif name.upper() in POLICY_ATTRIBUTES:
                continue
            elif text := table.expression(_most_specific(table, name, prefixes)):
                found[name] = text
    return found


def check_size(table: Table, ads: Iterable[AdText]) -> None:
    """The portal would turn away the whole advert."""
    texts = [(len(text), name) for ad in ads for name, text in ad.items()]
    if sum(size for size, _ in texts) > MAX_AD_CHARACTERS:
        table.refuse(max(texts)[1], "is the longest part of an ad that is over 1 MB. Shorten it.")


def point_out_valueless(table: Table, advertised: set[str]) -> None:
    """Only a warning: a shared list often names what some machines define."""
    for name in table.words("STARTD_ATTRS"):
        if name not in advertised and not table.has(name):
            table.warn("STARTD_ATTRS", f'lists {name}. Add a line "{name} = VALUE".', "no-value")
