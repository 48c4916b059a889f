"""The kinds of machine that a job can run on, and the clause that says so."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from roost.classad import Ad, ParseError, parse

LINUX = "LINUX"
WINDOWS = "WINDOWS"
ARCHITECTURES = ("X86_64", "aarch64", "INTEL", "ppc64le", "riscv64", "s390x")
ATTRIBUTES = frozenset({"opsys", "arch"})


class Platform(NamedTuple):
    system: str
    arch: str


Platforms = frozenset[Platform]
# Each platform that will do, with the attribute that its machines must have besides, or "".
Support = Mapping[Platform, str]


def on(system: str, architectures: Iterable[str] = ARCHITECTURES) -> Platforms:
    return frozenset(Platform(system, arch) for arch in architectures)


ON_LINUX = on(LINUX)
ON_WINDOWS = on(WINDOWS)
ANYWHERE = ON_LINUX | ON_WINDOWS
MACHINE_ADS = {
    Platform(system, arch): Ad({"OpSys": system, "Arch": arch})
    for system in (LINUX, WINDOWS)
    for arch in ARCHITECTURES
}


@lru_cache(maxsize=256)
def permitted_by(requirements: str | None) -> Platforms:
    """The platforms that pass those of the user's clauses that read only OpSys and Arch."""
    try:
        clauses = parse(requirements).clauses() if requirements else []
    except ParseError:
        return ANYWHERE
    clauses = [
        clause
        for clause in clauses
        if (names := clause.references).all
        and names.all <= ATTRIBUTES
        and not (names.my or names.opaque or names.volatile)
    ]
    permitted = frozenset(
        platform
        for platform, machine in MACHINE_ADS.items()
        if all(clause.holds(None, machine) for clause in clauses)
    )
    # What passes nothing is a misspelling or an unknown system, which matching explains.
    return permitted or ANYWHERE


def clause(support: Support, permitted: Platforms = ANYWHERE) -> str:
    """What narrows `permitted` to `support`; empty if nothing needs to."""
    by_system = {
        system: _system_clause(support, on(system) & permitted)
        for system in (LINUX, WINDOWS)
        if on(system) & permitted
    }
    if len(set(by_system.values())) == 1:
        only = by_system.popitem()[1]
        return "false" if only is None else only
    return _any_of(
        _all_of(f'TARGET.OpSys == "{system}"', condition)
        for system, condition in by_system.items()
        if condition is not None
    )


def _system_clause(support: Support, permitted: Platforms) -> str | None:
    by_need: dict[str, list[str]] = {}
    for platform in MACHINE_ADS:
        if platform in permitted and platform in support:
            by_need.setdefault(support[platform], []).append(platform.arch)
    if not by_need:
        return None
    return _any_of(
        _all_of(
            ""
            if len(architectures) == len(permitted)
            else _any_of(f'TARGET.Arch == "{arch}"' for arch in architectures),
            need and f"TARGET.{need}",
        )
        for need, architectures in by_need.items()
    )


def _all_of(*conditions: str) -> str:
    return " && ".join(filter(None, conditions))


def _any_of(conditions: Iterable[str]) -> str:
    options = list(conditions)
    if len(options) == 1:
        return options[0]
    return "(" + " || ".join(f"({each})" if "&&" in each else each for each in options) + ")"


def describe(platforms: Collection[Platform]) -> str:
    """For example "Linux on X86_64 or Windows"."""
    parts = []
    for system in (LINUX, WINDOWS):
        architectures = [arch for arch in ARCHITECTURES if Platform(system, arch) in platforms]
        if len(architectures) == len(ARCHITECTURES):
            parts.append(system.title())
        elif architectures:
            parts.append(f"{system.title()} on {', '.join(architectures)}")
    return " or ".join(parts)
