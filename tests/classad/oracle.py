"""Asks PyPI's htcondor for the values of expressions. It runs apart, because it can crash."""

import json
import os
import signal
import subprocess
import sys
from datetime import datetime

from roost.classad import ERROR, UNDEFINED, ParseError, evaluate

# HTCondor reads no configuration file and looks up no host name.
SETTINGS = {
    "CONDOR_CONFIG": "ONLY_ENV",
    "_CONDOR_NETWORK_HOSTNAME": "localhost",
    "_CONDOR_NO_DNS": "true",
    "_CONDOR_DEFAULT_DOMAIN_NAME": "example",
}
NO_ANSWER = "no answer"


def htcondor_answers(cases):
    """One answer for each (expression, my, target)."""
    answers = []
    while len(answers) < len(cases):
        child = subprocess.run(
            [sys.executable, __file__],
            input=json.dumps(cases[len(answers) :]),
            env=os.environ | SETTINGS,
            capture_output=True,
            text=True,
        )
        assert child.returncode <= 0, child.stderr
        answers += map(json.loads, child.stdout.splitlines())
        if child.returncode:
            answers.append(NO_ANSWER)
    return answers


def roost_answer(case):
    try:
        return _described(evaluate(*case))
    except ParseError:
        return "syntax-error"


def _described(value):
    """Text that keeps the types apart, in lists and objects that JSON can carry."""
    if isinstance(value, list):
        return [_described(member) for member in value]
    if isinstance(value, dict):
        return {name.lower(): _described(member) for name, member in value.items()}
    return repr(value)


def _htcondor_answer(library, expression, my, target):
    def ad_of(texts):
        lines = "".join(f"{name} = {text}\n" for name, text in texts.items())
        return library.parseOne(lines, library.ParserType.Old) if texts else library.ClassAd()

    def is_whole(text):
        """This parser stops quietly where an expression could end, except inside brackets."""
        try:
            return text.endswith('\\"') or "Whole" in ad_of({"Whole": f"({text})"})
        except (library.ClassAdException, ValueError):
            return False

    def value_at(path):
        value = library.ExprTree(path).eval(my_ad, target_ad)
        if isinstance(value, list):
            return [value_at(f"{path}[{index}]") for index in range(len(value))]
        if isinstance(value, library.ClassAd):
            return {name: value_at(f"{path}.'{name}'") for name in value}
        if isinstance(value, datetime):
            return value_at(f"int({path})")
        if isinstance(value, library.Value):
            return UNDEFINED if value is library.Value.Undefined else ERROR
        return value

    try:
        my_ad, target_ad = ad_of(my | {"Asked": expression}), ad_of(target)
    except (library.ClassAdException, ValueError):
        return "syntax-error"
    if "Asked" not in my_ad or not is_whole(expression):
        return "syntax-error"
    try:
        return _described(value_at("Asked"))
    except (library.ClassAdException, UnicodeError, RecursionError, ValueError, OverflowError):
        return NO_ANSWER


if __name__ == "__main__":
    import classad2
    import htcondor2  # noqa: F401 (it adds the stringList functions and others)

    for asked in json.load(sys.stdin):
        signal.alarm(60)
        print(json.dumps(_htcondor_answer(classad2, *asked)), flush=True)
