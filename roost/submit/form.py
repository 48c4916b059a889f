"""Writes a description from the fields of the submit form."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from . import commands, limits, paths
from . import conversions as to
from .files import FileView
from .findings import DescriptionError, Finding, Mistake, shown
from .queues import TABLE_OPTIONS
from .values import PREDEFINED

if TYPE_CHECKING:
    from .tables import Table

# As in a shell, quotes keep words together. A backslash is plain, for the sake of Windows paths.
_PIECE = re.compile(r"""\s+|"([^"]*)"|'([^']*)'|\$\w*\([^()]*\)|\w'\w|[^\s"']|.""", re.S)
_MACRO = re.compile(r"\$\$\([^()]*\)|\$(\w*)\(([^()]*)\)|\{([^{}]*)\}")
_HEADING = re.compile(r"(?<!\$)\$\(((?:[^()$\"':]|\([^()$\"':]*+\))*+)\)|\{([^{}$\"':]*+)\}")
_PREFIX = "row."


class Form(Struct, kw_only=True, forbid_unknown_fields=True):
    """Give at most one of `each_file` and `table`; `count` then repeats each of their jobs."""

    program: str = ""
    # Typed as in a shell. $(Process) is the job's number, $(file) its file, $(name) a cell.
    arguments: str = ""
    cpus: int = 1
    memory: str = ""  # 2GB; a bare number is in MB
    name: str = ""
    count: int = 1
    each_file: str = ""  # a pattern such as data/*.csv
    table: str = ""  # the path of a CSV, TSV or xlsx file
    table_options: str = ""  # as in `from table(...)`
    max_jobs_per_machine: int | None = None
    requirements: str = ""


def write_description(form: Form, files: FileView, inline_table: str = "") -> str:
    """Raises DescriptionError, whose findings name the field at fault as their `file`.

    `inline_table` is CSV that goes into the description, in place of the form's `table`.
    """
    return _Writer(form, files, inline_table).text()


class _Writer:
    def __init__(self, form: Form, files: FileView, inline_table: str) -> None:
        self._form = form
        self._inline_table = inline_table
        self._files = files
        self._variables: dict[str, str] = {}  # by lower-cased name -> the macro
        self._problems: list[Finding] = []

    def text(self) -> str:
        # The queue statement comes last, but says which variables the arguments may use.
        queue = self._lines("table" if self._form.table else "each_file", self._queue())
        groups = [
            self._lines("program", self._program())
            + self._lines("arguments", self._arguments())
            + self._lines("name", self._name()),
            self._lines("cpus", _count("request_cpus", self._form.cpus))
            + self._lines("memory", self._memory())
            + self._lines("requirements", self._requirements())
            + self._lines("max_jobs_per_machine", self._per_machine()),
            [
                "# Each job gets the whole folder, and every new file comes back.",
                "transfer_input_files = ./",
                "transfer_new_folders = true",
                "output = logs/$(Process).out",
                "error = logs/$(Process).err",
            ],
            queue,
        ]
        self._lines("count", _count("queue", self._form.count))
        if self._problems:
            raise DescriptionError(*self._problems)
        return "\n\n".join("\n".join(group) for group in groups) + "\n"

    def _lines(self, field: str, lines: Iterator[str]) -> list[str]:
        try:
            return list(lines)
        except Mistake as mistake:
            self._problems.append(mistake.at(field, None))
            return []

    def _program(self) -> Iterator[str]:
        typed = self._form.program.strip()
        if not typed:
            raise Mistake("no-executable", "Choose the program to run.")
        path = paths.resolve(self._files, typed)
        if path and self._files.kind(path) == "file":
            yield f"executable = {_plain(path)}"
        elif paths.is_absolute(typed) or re.fullmatch(r"[\w+-]+(\.\d+)*", typed):
            yield "# The program is not in the folder, so it must be installed on the machines."
            yield f"executable = {_plain(typed)}"
            yield "transfer_executable = false"
        else:
            hint = " What follows its name goes under Arguments." if " " in typed else ""
            raise Mistake("missing-executable", f"The folder has no file {shown(typed)}.{hint}")

    def _name(self) -> Iterator[str]:
        if name := self._form.name.strip():
            yield f'batch_name = "{_plain(name)}"'

    def _memory(self) -> Iterator[str]:
        if text := self._form.memory.strip():
            if not to.size_in(text, to.MB):
                raise Mistake("bad-value", f"{shown(text)} is not a size like 512MB or 1.5GB.")
            yield f"request_memory = {_plain(text)}"

    def _requirements(self) -> Iterator[str]:
        if text := self._form.requirements.strip():
            yield f"requirements = {_plain(to.expression(text))}"

    def _per_machine(self) -> Iterator[str]:
        if self._form.max_jobs_per_machine is not None:
            yield from _count("max_jobs_per_machine", self._form.max_jobs_per_machine)

    def _queue(self) -> Iterator[str]:
        form = self._form
        queue = f"queue {form.count}" if form.count != 1 else "queue"
        if form.table and form.each_file:
            raise Mistake("queue", "Choose one job per file or one per row, not both.")
        if self._inline_table:
            data, options = self._inline_table.encode(), "separator=comma, decimal=point"
            yield f"{queue} from {self._table(data, 'values', options)} (\n{self._inline_table})"
        elif form.table:
            yield f"{queue} from {self._table_file()}"
        elif pattern := paths.forward(form.each_file.strip()):
            self._variables["file"] = "file"
            yield f"{queue} file matching files ({' '.join(self._patterns(pattern))})"
        else:
            yield f"queue {form.count}"

    def _patterns(self, text: str) -> Iterator[str]:
        """A space separates patterns only where each word has a wildcard."""
        for part in filter(None, map(str.strip, re.split(r"[,;]", text))):
            words = part.split()
            for pattern in words if all("*" in word for word in words) else [part]:
                # `matching` has no way to quote a space.
                yield _plain(re.sub(r"\s", "[[:space:]]", pattern))

    def _table_file(self) -> str:
        path = paths.resolve(self._files, self._form.table.strip())
        if not path or self._files.kind(path) != "file":
            raise Mistake("missing-items", f"The folder has no table {shown(self._form.table)}.")
        options = self._form.table_options.strip()
        if not TABLE_OPTIONS.fullmatch(options):
            raise Mistake("table", "Put a name with a lone parenthesis in double quotes.")
        table = self._table(self._files.read(path, limits.ITEM_BYTES), path, options)
        return f"{table} {_plain('./' + path if path[0] in '([' else path)}"

    def _table(self, data: bytes, name: str, options: str) -> str:
        from . import tables

        parsed = tables.parse_options(options)
        table = tables.read_table(data, name, parsed)
        prefix = parsed.prefix or (_PREFIX if _has_reserved_names(table) else "")
        if prefix != parsed.prefix:
            options = f"{options}, prefix={prefix}".lstrip(", ")
        self._variables = {name.lower(): prefix + name for name in table.names}
        return f"table({_plain(options)})" if options else "table"

    def _arguments(self) -> Iterator[str]:
        typed = _HEADING.sub(self._as_one_word, self._form.arguments)
        words = [self._word(word) for word in _words(typed)]
        if self._form.each_file and not any(re.search(r"\(file[,)]", each) for each in words):
            words.append("'$ARG(file)'")
        if words:
            yield f'arguments = "{" ".join(words)}"'

    def _as_one_word(self, match: re.Match[str]) -> str:
        """A column may be named by its heading, with the spaces and signs that it has there."""
        from .tables import variable_name

        key = variable_name(match[1] or match[2] or "").lower()
        # In braces, since a $(macro) between other braces is text, as in awk's {print $(NF)}.
        return f"{{{key}}}" if key in self._variables else match[0]

    def _word(self, word: str) -> str:
        pieces, done, quoted = [], 0, not word or bool(re.search(r"[\s']", word))
        for match in _MACRO.finditer(word):
            macro = self._macro(match)
            quoted |= macro.startswith("$ARG")
            pieces += [_escaped(word[done : match.start()]), macro]
            done = match.end()
        text = "".join(pieces) + _escaped(word[done:])
        return f"'{text}'" if quoted else text

    def _macro(self, match: re.Match[str]) -> str:
        """A macro that the form knows; anything else is text for the program."""
        from .tables import variable_name

        function, inside = match[1] or "", match[2] or match[3] or ""
        if match[0].startswith("$$"):
            return match[0].replace('"', '""')
        name, comma, rest = inside.partition(",") if function else (inside, "", "")
        key = variable_name(name).lower() if re.fullmatch(r"[^\"':$]+", name) else ""
        if key in self._variables:
            macro = self._variables[key]
            return f"$ARG(${function}({macro}{comma}{rest}))" if function else f"$ARG({macro})"
        if match[2] is None or not re.fullmatch(r"[\w. ]+", name):
            return _escaped(match[0])
        if key in PREDEFINED or (function and function.isupper()):
            return match[0]
        known = ", ".join(f"$({each})" for each in [*list(self._variables)[:20], "Process"])
        raise Mistake(
            "undefined-macro", f"{shown(match[0])} is not known. Use {known}, or $(DOLLAR) for a $."
        )


def _count(command: str, value: int) -> Iterator[str]:
    yield f"{command} = {to.positive_integer(str(value))}"


def _has_reserved_names(table: "Table") -> bool:
    """Whether a column, such as "output" or "rank", would set a command."""
    names = [name.lower() for name in table.names]
    return any(commands.is_command(name) or name in PREDEFINED for name in names)


def _words(text: str) -> list[str]:
    words: list[str] = []
    inside_word = False
    for piece in _PIECE.finditer(text):
        if piece[0] in ("'", '"'):
            raise Mistake("quotes", f"The quote {piece[0]} in the arguments is never closed.")
        if not (inside_word or piece[0].isspace()):
            words.append("")
        if inside_word := not piece[0].isspace():
            words[-1] += piece[piece.lastindex or 0]
    return words


def _plain(text: str) -> str:
    """Text that stays on its line and expands to itself."""
    line = re.sub(r"[\r\n]+", " ", text)
    line = re.sub(r"\$(?=\w*\()", "$(DOLLAR)", line)
    return line + "$()" if line.endswith("\\") else line


def _escaped(text: str) -> str:
    escaped = text.replace('"', '""').replace("'", "''")
    return re.sub(r"\$(?=\w*\(|$)", "$(DOLLAR)", re.sub(r"[\r\n]+", " ", escaped))
