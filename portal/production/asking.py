"""Carries a question from a web process or a worker to the active dispatcher, over HTTP."""

import asyncio
import hmac
import threading
import time
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import Any, get_type_hints

import msgspec
import requests
from django.utils.crypto import salted_hmac

from portal.dispatch import questions, service
from portal.refusals import Refusal
from portal.storage.exchange import Exchange

from . import office

PATH = "/question"
_SIGNATURE = "roost-signature"
_MAX_BYTES = 64 * 2**20
_CONNECT_SECONDS = 2
encode = msgspec.msgpack.Encoder(enc_hook=list).encode  # a range, or a dict's keys
_hints = cache(get_type_hints)
_thread = threading.local()


def ask(name: str, arguments: dict[str, Any]) -> Any:
    """None if no dispatcher answers."""
    address = active_address()
    if not address:
        return None
    body = encode((name, arguments))
    try:
        answer = _session().post(
            f"http://{address}{PATH}",
            body,
            headers={_SIGNATURE: _sign(body)},
            # By then a frozen dispatcher has a successor.
            timeout=(_CONNECT_SECONDS, office.SILENCE_SECONDS + 1),
        )
    except requests.RequestException:
        return None
    if answer.status_code == 503:
        return None
    if answer.status_code == 403:
        raise Refusal(answer.json()["detail"], code="unavailable", status=503)
    answer.raise_for_status()
    return decode(name, "return", answer.content)


def decode(question: str, part: str, data: bytes | msgspec.Raw) -> Any:
    """One of its arguments, or its "return"."""
    return msgspec.msgpack.decode(data, type=_hints(questions.KNOWN[question])[part])


def active_address() -> str:
    """At most a quarter of a second old."""
    return _active_address(int(4 * time.monotonic()))


@lru_cache(maxsize=1)
def _active_address(_period: int) -> str:
    return office.active_address()


def _session() -> requests.Session:
    if not hasattr(_thread, "session"):
        _thread.session = requests.Session()
        _thread.session.trust_env = False  # no proxy stands between the portal's own processes
    session: requests.Session = _thread.session
    return session


def _sign(body: bytes) -> str:
    return salted_hmac(__name__, body, algorithm="sha256").hexdigest()


async def answer(exchange: Exchange) -> None:
    exchange.length(_MAX_BYTES)
    body = b"".join([piece async for piece in exchange.body()])
    if not hmac.compare_digest((exchange.header(_SIGNATURE) or "").encode(), _sign(body).encode()):
        message = "The portal's processes have different secret keys. Give all the same ROOST_DATA."
        raise Refusal(message, code="forbidden", status=403)
    name, given = msgspec.msgpack.decode(body, type=tuple[str, dict[str, msgspec.Raw]])
    with suppress(ImportError):  # during an upgrade, the asker may be newer
        import_module(name.rpartition(".")[0])
    function = questions.KNOWN.get(name)
    if service.running is None or function is None:
        raise service.unavailable()
    arguments = {key: decode(name, key, raw) for key, raw in given.items()}
    found = encode(await asyncio.wrap_future(service.running.ask(partial(function, **arguments))))
    await exchange.start(200, {"Content-Length": str(len(found))})
    await exchange.finish(found)
