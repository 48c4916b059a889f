"""Evaluations a second of a seven-clause `requirements`, in Roost and in HTCondor's own library.

Run it with `python bench/expressions.py`. The figures are per second of CPU time, best of five.
"""

import importlib
import json
import time
from collections.abc import Callable

from roost.classad import Ad, evaluate, parse

REQUIREMENTS = (
    'TARGET.OpSysMajorVer >= 9 && TARGET.Arch == "X86_64" && TARGET.OpSys == "LINUX"'
    " && TARGET.Disk >= RequestDisk && TARGET.Memory >= RequestMemory"
    " && TARGET.Cpus >= RequestCpus && TARGET.HasFileTransfer"
)
JOB = {"RequestDisk": "1000000", "RequestMemory": "2048", "RequestCpus": "1"}
MACHINES = 1000
PASSES = 10


def machine(index: int, further_attributes: int) -> dict[str, str]:
    """Every machine fits, so that no evaluation stops before the last clause."""
    return {f"Other{number}": str(number) for number in range(further_attributes)} | {
        "Name": f'"slot1@node{index}"',
        "OpSysMajorVer": "9",
        "Arch": '"X86_64"',
        "OpSys": '"LINUX"',
        "Disk": str(10**8 + index),
        "Memory": "4096",
        "Cpus": "8",
        "HasFileTransfer": "true",
    }


def rate(matches: Callable[[], int], expected: int = MACHINES) -> int:
    """`matches` makes one pass over the machines and counts those that fit."""
    fastest = float("inf")
    for _ in range(5):
        start = time.process_time()
        matched = sum(matches() for _ in range(PASSES))
        fastest = min(fastest, time.process_time() - start)
        if matched != PASSES * expected:
            raise RuntimeError(f"{matched} evaluations held, of {PASSES * expected}")
    return round(PASSES * expected / fastest)


def of_matchmaking(texts: list[dict[str, str]]) -> int:
    expression, job, ads = parse(REQUIREMENTS), Ad.from_text(JOB), list(map(Ad.from_text, texts))
    return rate(lambda: sum(expression.holds(job, ad) for ad in ads))


def of_evaluate(texts: list[dict[str, str]]) -> int:
    return rate(lambda: sum(evaluate(REQUIREMENTS, JOB, ad) is True for ad in texts), len(texts))


def of_htcondor(texts: list[dict[str, str]]) -> int:
    library = importlib.import_module("classad2")
    job, *ads = (
        library.ClassAd({name: library.ExprTree(text) for name, text in ad.items()})
        for ad in [JOB, *texts]
    )
    expression = library.ExprTree(REQUIREMENTS)
    return rate(lambda: sum(expression.eval(job, ad) for ad in ads))


def main() -> None:
    small = [machine(index, 0) for index in range(3 * MACHINES)]
    large = [machine(index, 100) for index in range(MACHINES)]
    figures = {
        "Expr.holds, 108 attributes": of_matchmaking(large),
        "evaluate, 8 attributes": of_evaluate(small[:MACHINES]),
        "evaluate, 108 attributes": of_evaluate(large),
        "evaluate, 8 attributes, ads not in the cache": of_evaluate(small),
        "htcondor ExprTree.eval, 108 attributes": of_htcondor(large),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
