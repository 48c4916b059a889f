"""Ends long polls, downloads and uploads whose token, session or machine has been revoked.

It asks the database, so it does not matter which process did the revoking.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from django import db
from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, parse_cookie
from django.urls import Resolver404, resolve

from portal.accounts.authentication import bearer_token, user_for_token
from portal.accounts.models import User
from portal.db import in_thread
from portal.pool.actions import machine_for_credential
from portal.refusals import Refusal
from portal.storage.exchange import Application, Exchange, Message, Receive, Scope, Send
from roost import protocol

RECHECK_SECONDS = 5.0


def until_revoked(site: Application) -> Application:
    """To its handler, a revoked caller has hung up: whatever waits already watches for that."""

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        # The dispatcher ends an agent's poll, and a live page checks its own socket.
        if scope["type"] != "http" or scope["path"] == protocol.POLL_PATH:
            await site(scope, receive, send)
            return
        exchange = Exchange(scope, receive, send)
        watch = _Watch(receive, send, lambda: _is_revoked(exchange))
        await site(scope, watch.receive, watch.send)
        if watch.revoked and not watch.answered:
            message = "The credential was revoked, or ran out, during this request."
            await exchange.answer(Refusal(message, "revoked").as_json(), 401)

    return application


class _Watch:
    """Costs a quick request no query and no task."""

    def __init__(self, receive: Receive, send: Send, is_revoked: Callable[[], bool]) -> None:
        self._receive, self._send, self._is_revoked = receive, send, is_revoked
        self._clock = asyncio.get_running_loop().time
        self._due = self._clock() + RECHECK_SECONDS
        self.revoked = self.answered = False

    async def receive(self) -> Message:
        while not self.revoked:
            if self._clock() >= self._due:
                with suppress(db.Error):  # while the database is away, nothing can be revoked
                    self.revoked = await in_thread(self._is_revoked)
                self._due = self._clock() + RECHECK_SECONDS
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._due):
                    return await self._receive()
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        if not self.revoked:
            self.answered = True
            await self._send(message)


def _is_revoked(exchange: Exchange) -> bool:
    path, token = exchange.scope["path"], bearer_token(exchange.header("authorization") or "")
    if path.startswith("/agent/"):
        return path.startswith(protocol.BLOBS_PATH) and not machine_for_credential(token or "")
    if _is_open_to_all(path):
        return False
    if token is not None and path.startswith("/api/"):
        return user_for_token(token) is None
    cookies = parse_cookie(exchange.header("cookie") or "")
    return user_of_session(cookies.get(settings.SESSION_COOKIE_NAME)) is None


def _is_open_to_all(path: str) -> bool:
    if path.startswith("/api/"):
        return path.startswith("/api/v1/login/")
    try:
        return not getattr(resolve(path).func, "login_required", True)
    except Resolver404:
        return True


def user_of_session(key: str | None) -> User | None:
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(key)
    user = auth.get_user(request)
    return user if isinstance(user, User) else None
