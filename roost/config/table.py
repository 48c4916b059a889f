"""A configuration's values by name, checked as they are asked for."""

import difflib
import math
import re
from collections.abc import Iterable

from roost import classad
from roost.protocol import Setting
from roost.submit.findings import DescriptionError, Finding, Mistake, shown
from roost.submit.quoting import unquote

from .catalogue import DEFAULTS, GUARDED, HELPERS, LOCAL_ONLY, matches
from .reader import ConfigReader

KB, MB = 2**10, 2**20
MAX_NUMBER = 2**50
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_TRUTH = dict.fromkeys(("true", "yes", "t", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "f", "off", "0"), False
)
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?)\s*([KMGT])(?:i?B)?", re.I)
_DECIMAL = re.compile(r"\d{0,15}\.\d{1,15}")
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([smh])", re.I)


def amount(text: str, unit: int | None = None) -> float | None:
    """A number or a sum, or for a size also "4GB". None if it is neither, or is below 0."""
    value: classad.Value
    if unit and (size := _SIZE.fullmatch(text)):
        value = math.ceil(float(size[1]) * 1024 ** (1 + "KMGT".index(size[2].upper())) / unit)
    else:
        try:
            value = classad.evaluate(text)
        except classad.ParseError:
            return None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 <= value <= MAX_NUMBER else None


class Table:
    """A bad value is noted in `errors`, and reads as if it were empty."""

    def __init__(
        self, reader: ConfigReader, local: "Table | None" = None, allowed: Iterable[str] = ()
    ) -> None:
        """With `local`, guarded settings come from there, unless they are `allowed`."""
        self._reader, self._local, self._allowed = reader, local, tuple(allowed)
        self._definitions = reader.macros.definitions
        self._used = set(reader.scope.used)
        self._asked: dict[str, Setting] = {}
        self._parts: dict[str, set[str]] = {}
        self.lacking: dict[str, set[str]] = {}  # the undefined macros in each value
        self.errors: dict[Finding, str] = {}  # each with the name whose value is bad
        self._warnings: dict[Finding, None] = dict.fromkeys(reader.findings)

    def defined(self, pattern: re.Pattern[str]) -> list[re.Match[str]]:
        names = (each.name for each in self._definitions.values() if each.line)
        return [match for name in names if (match := pattern.fullmatch(name))]

    def has(self, name: str) -> bool:
        return name.lower() in self._definitions and bool(self.text(name))

    def _guard(self, name: str) -> "Table | None":
        allowed = matches(name, self._allowed) and name.upper() not in LOCAL_ONLY
        return self._local if self._local and matches(name, GUARDED) and not allowed else None

    def origin(self, name: str) -> str:
        found = (self._guard(name) or self)._definitions.get(name.lower())
        return f"{found.file}:{found.line}" if found and found.line else "default"

    def _finding(self, name: str, level: str, code: str, message: str) -> Finding:
        key, order = name.lower(), self._reader.order
        found = self._definitions.get(key)
        # A macro from a later file is the likelier cause: the value was sound before it.
        latest = max(self._parts.get(key, ()), key=lambda part: order.get(part, 0), default=key)
        if latest in order and (not found or self._definitions[latest].file != found.file):
            found = self._definitions[latest]
        file, line = (found.file, found.line) if found else ("", None)
        return Finding("error" if level == "error" else "warning", code, line, message, file)

    def refuse(self, name: str, problem: str) -> None:
        source = self._guard(name) or self
        if re.search(r"\s#", self.text(name)):
            problem += " A comment needs a line of its own."
        self.errors[source._finding(name, "error", "bad-value", f"{name} {problem}")] = name.lower()

    def warn(self, name: str, problem: str, code: str = "no-effect") -> None:
        self._warnings[self._finding(name, "warning", code, f"{name} {problem}")] = None

    def text(self, name: str) -> str:
        """The value with its macros expanded; empty if there is none."""
        key = name.lower()
        if key not in self._asked:
            value = self._expand(name)
            if local := self._guard(name):
                if local.text(name) != value:
                    self._not_taken(name)
                value = local.text(name)
            self._asked[key] = Setting(name, value, self.origin(name))
        return self._asked[key].value

    def _not_taken(self, name: str) -> None:
        remedy = f' unless the local file says "ALLOW_PORTAL_SETTINGS = {name}"'
        if name.upper() in LOCAL_ONLY:
            remedy = ""
        self.warn(name, f"is not taken from the portal{remedy}.", "guarded")

    def _expand(self, name: str) -> str:
        key, scope = name.lower(), self._reader.scope
        scope.work = 0
        scope.used = self._parts[key] = set()
        scope.lacking = self.lacking[key] = set()
        try:
            value = (scope.value(key) or "").strip()
            self._reader.budget.spend(scope.work)
        except Mistake as mistake:
            finding = self._finding(name, "error", mistake.code, str(mistake))
            raise DescriptionError(finding) from None
        self._used |= scope.used
        return value

    def plain(self, name: str) -> str:
        return unquote(self.text(name))

    def words(self, name: str) -> list[str]:
        return self.plain(name).replace(",", " ").split()

    def real(self, name: str, unit: int | None = None) -> float | None:
        text = self.text(name)
        value = amount(text, unit) if text else None
        if text and value is None:
            example = "4096 or 4GB" if unit else "4"
            self.refuse(name, f"must be a number, such as {example}, and not {shown(text)}.")
        return value

    def number(self, name: str, unit: int | None = None) -> int:
        value = self.real(name, unit)
        whole = max(int(value), 1) if value else 0
        self.doubt_fraction(name, self.text(name), whole, unit)
        return whole

    def doubt_fraction(self, name: str, text: str, taken: int, unit: int | None = None) -> None:
        """A sum such as $(DETECTED_CPUS) * 0.7 is meant to be rounded, though not to nothing."""
        value = amount(text, unit)
        if value is None or value == taken or (taken and not _DECIMAL.fullmatch(text)):
            return
        problem = f"has {shown(text)}, which is not a whole number, and is taken as {taken:,}"
        if unit:
            problem += f" {'MB' if unit == MB else 'KB'}"
            problem += f". For gigabytes, write {text}GB" if taken else ""
        self.warn(name, f"{problem}.", "doubtful-value")

    def seconds(self, name: str) -> float:
        if match := _DURATION.fullmatch(self.text(name)):
            return float(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2].lower()]
        return self.real(name) or 0

    def switch(self, name: str) -> bool:
        text = self.text(name) or DEFAULTS.get(name, "false")
        if text.lower() in _TRUTH:
            return _TRUTH[text.lower()]
        value = self._reader.scope.condition(text)
        if value is None:
            self.refuse(name, f"must be true or false, and not {shown(text)}.")
        return bool(value)

    def expression(self, name: str) -> str:
        text = self.text(name).replace("\n", " ")
        try:
            if text:
                classad.parse(text)
        except classad.ParseError as error:
            if self._has_faulty_macro(name):
                return ""
            hint = "A string needs double quotes."
            if lacking := self.lacking[name.lower()]:
                hint = f"$({min(lacking).upper()}) is not defined."
            problem = f"is not an expression: {error.reason}. {hint}"
            if HELPERS.get(name, "").replace(".", "").isdecimal() and not lacking:
                problem = f"must be a number, such as {HELPERS[name]}, and not {shown(text)}."
            self.refuse(name, problem)
            return ""
        return text

    def _has_faulty_macro(self, name: str) -> bool:
        """Refuses that in its place, since the admin did not write a preset's START."""
        used = self._parts[name.lower()] - {name.lower()}
        helpers = (each for each in HELPERS if each.lower() in used)
        return any(self.text(each) and not self.expression(each) for each in helpers)

    def in_force(self) -> list[Setting]:
        """The settings that were asked for, and the macros that they use."""
        for key, definition in self._definitions.items():
            if definition.line and key in self._used:
                self.text(definition.name)
        found = (each for each in self._asked.values() if each.value or each.origin != "default")
        return [Setting(each.name, each.value[:4000], each.origin) for each in found][:5000]

    def warnings(self) -> list[Finding]:
        """With the definitions that nothing has read so far."""
        unread = [
            definition.name
            for key, definition in self._definitions.items()
            if definition.line and key not in self._used
        ]
        known = {name.lower(): name for name in [*HELPERS, *DEFAULTS]}
        known |= {key: setting.name for key, setting in self._asked.items()}
        for name in unread[:50]:
            local = self._guard(name)
            if local and name.lower() not in local._definitions:
                self._not_taken(name)
                continue
            near = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.75)
            other = near and near[0] != name.lower()
            self.warn(
                name, "has no effect." + (f" Did you mean {known[near[0]]}?" if other else "")
            )
        return list(self._warnings)
