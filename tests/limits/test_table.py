"""Ties each number in docs/limits.md to the code."""

import re
from pathlib import Path

from django.conf import settings

from agent import logs, service
from portal import admission, api_parser, bridge, middleware, paging, server
from portal.accounts import passwords, resets, throttle
from portal.answers import filters, readers, sheets
from portal.dispatch import endpoints, log_rate, returns
from portal.jobs import submission
from portal.jobs.api import waiting
from portal.notices import webhooks
from portal.pool import layers
from portal.recipes import filling
from portal.storage import api, archives, exchange, folders, streaming, uploads
from roost import blob_protocol, ids, protocol, template_records
from roost.classad import limits as ads
from roost.config import probes, slots
from roost.dag import limits as dag
from roost.submit import limits as text

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
MINUTES = throttle.Rate("", 0).minutes
# By the start of a row's name, in the table's order.
CODE = {
    "Open requests": [admission.MAX_REQUESTS],
    "Live pages": [admission.MAX_SOCKETS],
    "Waits": [waiting.MAX_WAITS],
    "Downloads": [streaming.MAX_DOWNLOADS],
    "Threads": [bridge.THREADS_PER_CALLER, bridge.THREADS],
    "Unfinished": [uploads.MAX_UNFINISHED],
    "Webhooks": [webhooks.MAX_PER_USER],
    "Wrong passwords for a name from": [passwords.TRIES_OF_A_NAME_FROM_AN_ADDRESS, MINUTES],
    "Wrong passwords": [*{passwords.TRIES_OF_A_NAME, passwords.TRIES_FROM_AN_ADDRESS}, MINUTES],
    "Requests for a reset": [resets.REQUESTS_FROM_AN_ADDRESS, resets.WINDOW_MINUTES],
    "Reset mails": [resets.MAILS_TO_A_USER, resets.WINDOW_MINUTES],
    "Address and headers": [server.MAX_HEAD_BYTES],
    "Body": [
        settings.DATA_UPLOAD_MAX_MEMORY_SIZE,
        api_parser.MAX_VALUES,
        settings.DATA_UPLOAD_MAX_NUMBER_FIELDS,
    ],
    "Chunk": [blob_protocol.MAX_CHUNK_BYTES],
    "Search text": [middleware.MAX_PARAMETER_LENGTH],
    "IDs": [ids.MAX_AT_ONCE, paging.MAX_LIMIT],
    "Silence": [exchange.SILENT_SENDER_SECONDS, exchange.SILENT_READER_SECONDS],
    "Text, with": [text.DESCRIPTION_BYTES, text.STATEMENTS],
    "Macros": [text.MACROS, text.QUEUE_STATEMENTS],
    "Includes": [text.INCLUDES, text.INCLUDE_DEPTH],
    "One value": [text.VALUE_LENGTH, text.MACRO_DEPTH],
    "Macro references": [text.WORK_PER_JOB, text.WORK_PER_DESCRIPTION, text.WORK_EARNED_PER_ROW],
    "Lists and tables": [text.ITEM_BYTES, text.ITEMS, text.CELLS],
    "Jobs in a batch": [text.JOBS],
    "A batch's name": [submission.MAX_NAME_LENGTH],
    "Nodes": [dag.NODES, dag.JOBS],
    "`INCLUDE`": [dag.DEPTH],
    "Text of": [dag.TEXT_BYTES, dag.REREADS * dag.TEXT_BYTES],
    "Statements": [dag.SETTINGS],
    "A node's name": [dag.NAME_LENGTH],
    "A `SCRIPT` line": [dag.SCRIPT_LENGTH, dag.SCRIPT_MACROS],
    "A file that is read late": [dag.LATE_NODES, dag.LATE_BYTES],
    "A folder that": [dag.FOLDER_FILES, dag.FOLDER_BYTES],
    "Text": [ads.MAX_LENGTH, ads.MAX_TOKENS],
    "A name": [ads.MAX_NAME, ads.MAX_NESTING],
    "Work": [ads.MAX_STEPS],
    "Depth": [ads.MAX_DEPTH],
    "A computed string": [ads.MAX_STRING],
    "A pattern": [ads.MAX_PATTERN, ads.MAX_SUBJECT],
    "Searching": [ads.PATTERN_SECONDS],
    "A file": [blob_protocol.MAX_FILE_BYTES],
    "A path": [folders.MAX_PATH_BYTES],
    "A folder's": [folders.MAX_ENTRIES, api.MAX_MANIFEST_BYTES],
    "A zip's": [archives.MAX_MEMBERS],
    "A zip, expanded": [archives.MAX_EXPANDED_BYTES, archives.MAX_EXPANSION],
    "Zips and": [api._Turn._turns._initial_value],
    "Files that a job returns": [protocol.MAX_OUTPUT_FILES],
    "From the machine": [protocol.MAX_LOG_CHUNK_BYTES / service.TICK_SECONDS, logs.MAX_LAG_BYTES],
    "Into the portal": [log_rate.JOB_BYTES_PER_SECOND, log_rate.USER_BYTES_PER_SECOND],
    "Kept": [returns.TAIL_BYTES],
    "Sources": [sheets.MAX_SOURCES, readers.MAX_VALUES],
    "A file that is read": [readers.MAX_BYTES],
    "A value": [readers.MAX_TEXT, readers.MAX_LIST],
    "A filter": [filters.MAX_CONDITIONS],
    "Fields": [template_records.Fields.__metadata__[0].max_length, filling.MAX_VALUE_LENGTH],
    "A layer": [layers.MAX_CHARACTERS],
    "Slots": [slots.MAX_SLOTS, probes.MAX_PROBES],
    "A message": [protocol.MAX_MESSAGE_BYTES, endpoints._MAX_ADVERT_BYTES],
}


def numbers(cell):
    found = re.findall(r"(?<![\w-])(\d[\d,.]*) ?([KMGT]iB)?", cell)
    return [float(digits.replace(",", "")) * UNITS[unit] for digits, unit in found]


def test_the_table_of_limits_is_the_codes():
    page = (ROOT / "docs/limits.md").read_text()
    rows = re.findall(r"^\|[^|]*\| (.*) \| (.*) \| .* \|$", page, re.MULTILINE)[1:]
    for (name, cell), (start, values) in zip(rows, CODE.items(), strict=True):
        assert (name[: len(start)], numbers(cell)) == (start, values)


def test_nginx_allows_the_same_body():
    mebibytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE // 2**20
    assert f"client_max_body_size {mebibytes}m;" in (ROOT / "deploy/nginx/nginx.conf").read_text()
