"""Keeps a template field's value as one piece of text, wherever a description uses its macro.

Each character that some syntax reads is swapped for a private-use one, which none does. It is
swapped back once the job is made, and all splitting and parsing is over.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from roost.classad import evaluate, literal

from . import conversions, paths, quoting
from .findings import Mistake
from .job import Job

_OFFSET = 0x100000  # of a plane that is all private use
_READ = re.compile(r"[^\w./:@+\-\x80-\U0010ffff]|\s")
_SHIELDED = re.compile("[\U00100000-\U00103000]")
_STRING = re.compile(r'"(?:\\"|[^"])*"')
_SHELLS = frozenset(("sh", "bash", "dash", "ksh", "zsh"))
_SHELL_TOKEN = re.compile(r"\\[\x00-\x7f]|\$\(|.", re.S)


def shield(text: str) -> str:
    return _READ.sub(lambda found: chr(_OFFSET + ord(found[0])), text)


def is_shielded(text: str) -> bool:
    return _SHIELDED.search(text) is not None


def reveal(text: str) -> str:
    return _SHIELDED.sub(lambda found: chr(ord(found[0]) - _OFFSET), text)


def in_expression(text: str) -> str:
    """The parser has let such a character through only inside a string."""

    def respelled(string: re.Match[str]) -> str:
        return literal(_text(str(evaluate(string[0])))) if is_shielded(string[0]) else string[0]

    return _STRING.sub(respelled, text) if is_shielded(text) else text


def revealed(job: Job) -> Job:
    """Raises Mistake."""
    arguments = tuple(_arguments(job))
    ad = {name: in_expression(text) for name, text in job.ad.items()}
    if arguments != job.arguments:
        ad["Arguments"] = conversions.string(quoting.join_arguments(arguments))
    return replace(
        job,
        ad=ad,
        arguments=arguments,
        variables={name: reveal(text) for name, text in job.variables.items()},
        environment={reveal(name): _text(text) for name, text in job.environment.items()},
        executable=_text(job.executable),
        initialdir=_text(job.initialdir),
        input=job.input and _text(job.input),
        output=job.output and _text(job.output),
        error=job.error and _text(job.error),
        log=job.log and _text(job.log),
        transfer_input_files=tuple(map(_text, job.transfer_input_files)),
        transfer_output_files=_texts(job.transfer_output_files),
        transfer_checkpoint_files=_texts(job.transfer_checkpoint_files),
        transfer_output_remaps={
            _text(name): _text(place) for name, place in job.transfer_output_remaps.items()
        },
    )


def _text(text: str) -> str:
    """A typed `$$(` must not be filled in from the machine."""
    return reveal(text.replace(shield("$$("), "$$(DOLLARDOLLAR)("))


def _texts(texts: tuple[str, ...] | None) -> tuple[str, ...] | None:
    return None if texts is None else tuple(map(_text, texts))


def _arguments(job: Job) -> Iterator[str]:
    is_shell = paths.last_name(job.executable) in _SHELLS
    for before, word in zip(("", *job.arguments), job.arguments, strict=False):
        is_script = is_shell and re.fullmatch(r"-[a-z]*c", before) and is_shielded(word)
        yield "".join(_for_shell(word)) if is_script else _text(word)


def _for_shell(line: str) -> Iterator[str]:
    """Each revealed character is single-quoted, from within whatever quotes are open."""
    if re.search(r"`|<<|\$'|\$\(\(", line):
        message = (
            "A command line with backquotes, <<, $'...' or $((...)) cannot take a field's spaces"
            " or punctuation safely. Pass the field in the environment."
        )
        raise Mistake("field", message)
    opened = [""]  # the open quote at each depth of parentheses
    for token in _SHELL_TOKEN.findall(line):
        quote = opened[-1]
        if is_shielded(token):
            character = reveal(token)
            yield quote + (r"\'" if character == "'" else f"'{character}'") + quote
            continue
        yield token
        if quote == "'":
            opened[-1] = "" if token.endswith("'") else quote
        elif token == "$(" or (token == "(" and not quote):
            opened.append("")
        elif token == ")" and not quote and len(opened) > 1:
            opened.pop()
        elif token == '"' or (token == "'" and not quote):
            opened[-1] = "" if quote else token
