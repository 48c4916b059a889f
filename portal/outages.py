"""A database or Redis that is away, or a disk that is full: no bug, and worth trying again."""

import errno
import logging
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any

import msgspec
from django import db

from portal.refusals import Refusal

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]

log = logging.getLogger(__name__)
RETRY_AFTER = "5"  # seconds
_CLOSE_TRY_AGAIN = 1013
_FULL = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "53100")
_AWAY = (
    *("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PROTOCOL"),
    # PostgreSQL's classes: connection, rollback, resources, operator, system.
    *("08", "40", "53", "57", "58"),
    *("25006", "25P03", "55P03"),  # a standby after a failover; two timeouts
)
_REDIS_AWAY = ("redis.exceptions.ConnectionError", "redis.exceptions.TimeoutError")


def refusal(error: BaseException | None) -> Refusal | None:
    """What to tell a client, or None if the error is no outage."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return _full()
    if _is_of_redis(error):
        return Refusal("The portal's Redis does not answer. Try again shortly.", "unavailable", 503)
    if not isinstance(error, db.Error):
        return None
    cause = error.__cause__
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "pgcode", None) or ""
    if code in _FULL:
        return _full()
    # A server that is gone sends no code.
    unanswered = not code and type(error) in (
        db.OperationalError,
        db.InterfaceError,
        db.DatabaseError,
    )
    if unanswered or code.startswith(_AWAY):
        message = "The portal's database does not answer. Running jobs go on. Try again shortly."
        return Refusal(message, "unavailable", 503)
    return None


def _is_of_redis(error: BaseException | None) -> bool:
    """By name, since only a production portal has the package."""
    names = {f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__}
    return not names.isdisjoint(_REDIS_AWAY)


def _full() -> Refusal:
    message = "The portal's disk is full. Ask an admin to free some space, then try again."
    return Refusal(message, "disk_full", 507)


def answered(site: Application) -> Application:
    """For the routes in bare ASGI. Django's own come to `pages.errors.server_error`."""

    async def application(scope: Message, receive: Receive, send: Send) -> None:
        started = False

        async def noting(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            await site(scope, receive, noting)
        except Exception as error:
            told = refusal(error)
            # Half a body must end in a broken connection, which is what the server makes of this.
            if told is None or (started and scope["type"] != "websocket"):
                raise
            log.error("Could not serve a request.", exc_info=error)
            await (_answer if scope["type"] == "http" else _close)(told, send)

    return application


async def _answer(told: Refusal, send: Send) -> None:
    headers = [(b"content-type", b"application/json"), (b"retry-after", RETRY_AFTER.encode())]
    await send({"type": "http.response.start", "status": told.status, "headers": headers})
    await send({"type": "http.response.body", "body": msgspec.json.encode(told.as_json())})


async def _close(told: Refusal, send: Send) -> None:
    with suppress(OSError, RuntimeError):  # how the server says that the socket is gone
        await send({"type": "websocket.close", "code": _CLOSE_TRY_AGAIN, "reason": told.message})


class InOneLine(logging.Filter):
    """An outage's tracebacks would bury its cause, and fill the disk further."""

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if refusal(error.__context__ if isinstance(error, Refusal) else error):
            cause = " ".join(str(error).split())
            record.msg, record.args = f"{record.getMessage().strip()} ({cause})", None
            record.exc_info = record.exc_text = None
        return True
