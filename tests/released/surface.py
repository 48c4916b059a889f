"""Today's routes, commands, settings and agent messages, as lines that two releases can compare.

A line that starts with "needs" is a demand on the caller, and may go away but never appear.
Any other line may appear but never go away.
"""

import argparse
import re
from pathlib import Path

import click
import msgspec
from django.core.management import get_commands, load_command_class
from django.core.management.base import BaseCommand
from drf_spectacular.generators import SchemaGenerator

import agent.cli
import roost.cli
from roost import protocol

ROOT = Path(__file__).parents[2]
SENT = ("Enrol", "Poll", "FromAgent")
RECEIVED = ("About", "Enrolled", "Checked", "Claims", "FromPortal")


def lines():
    return {*_routes(), *_messages(), *_commands(), *_settings()}


def breaks(released, current):
    demands = {line for line in current - released if line.startswith("needs ")}
    # A demand inside something new binds no older caller.
    subjects = {line.partition(" : ")[0] for line in released}
    binding = {each for each in demands if each[6:].rpartition(" ")[0] in subjects}
    return sorted(binding | {line for line in released - current if not line.startswith("needs ")})


def _shape(subject, schema, definitions, sent, within=()):
    """`sent` is true for what the caller writes, and false for what it reads."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if name not in within:
            yield from _shape(subject, definitions[name], definitions, sent, (*within, name))
        return
    for choice in (each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ())):
        yield from _shape(subject, choice, definitions, sent, within)
    properties = schema.get("properties", {})
    if len(tags := properties.get("type", {}).get("enum", ())) == 1:
        subject += f"({tags[0]})"
    kinds = schema.get("type", [])
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        if sent or kind != "null":
            yield f"{subject} : {kind}"
    if sent:
        yield from (f"{subject} = {value}" for value in schema.get("enum", ()))
    for name, member in properties.items():
        yield from _shape(f"{subject} {name}", member, definitions, sent, within)
    for name in schema.get("required", ()):
        yield f"needs {subject} {name}" if sent else f"{subject} {name} : always"
    for index, member in enumerate(schema.get("prefixItems", ())):
        yield from _shape(f"{subject} [{index}]", member, definitions, sent, within)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _shape(f"{subject} *", schema[key], definitions, sent, within)


def _routes():
    document = SchemaGenerator().get_schema(public=True)
    definitions = document["components"]["schemas"]
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {re.sub(r'{.*?}', '{}', path)}"
            yield route
            for each in operation.get("parameters", ()):
                if each["in"] != "path":
                    yield f"{route} ?{each['name']}"
                if each["in"] != "path" and each.get("required"):
                    yield f"needs {route} ?{each['name']}"
            bodies = {"<-": operation.get("requestBody", {})} | operation["responses"]
            for mark, body in bodies.items():
                schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                yield from _shape(f"{route} {mark}", schema, definitions, mark == "<-")


def _messages():
    yield from (f"agent route {text}" for name, text in vars(protocol).items() if "_PATH" in name)
    for name in SENT + RECEIVED:
        schema = msgspec.json.schema(getattr(protocol, name))
        yield from _shape(f"message {name}", schema, schema["$defs"], name in SENT)


def _commands():
    yield from _click("roost", roost.cli.main)
    yield from _argparse("roost-agent", agent.cli.parser())
    djangos = set(_argparse("", BaseCommand().create_parser("", "")))
    for name, app in get_commands().items():
        if app.startswith("portal.") and name != "migrate":
            parser = load_command_class(app, name).create_parser("", name)
            yield f"roost manage {name}"
            for line in set(_argparse("", parser)) - djangos:
                needs = "needs " * line.startswith("needs ")
                yield f"{needs}roost manage {name}{line.removeprefix(needs)}"


def _click(words, command):
    yield words
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        names = [f"#{arguments.index(each)}"] if each in arguments else each.opts
        yield from (f"{words} {name}" for name in (*names, *each.secondary_opts))
        if each.required:
            yield f"needs {words} {names[-1]}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from _click(f"{words} {name}", inner)


def _argparse(words, parser):
    yield words
    arguments = [each for each in parser._actions if not each.option_strings]
    for each in parser._actions:
        if isinstance(each, argparse._SubParsersAction):
            for name, inner in each.choices.items():
                yield from _argparse(f"{words} {name}", inner)
            continue
        names = each.option_strings or [f"#{arguments.index(each)}"]
        yield from (f"{words} {name}" for name in names)
        if each.required:
            yield f"needs {words} {names[-1]}"


def _settings():
    """Those that the docs name and the code reads."""

    def named(files):
        return {name for file in files for name in re.findall(r"ROOST_\w+", file.read_text())}

    source = (file for part in ("roost", "portal", "agent") for file in (ROOT / part).rglob("*.py"))
    return {f"setting {name}" for name in named((ROOT / "docs").glob("*.md")) & named(source)}
