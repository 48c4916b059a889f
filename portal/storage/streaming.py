"""Takes a view's download off its WSGI thread, and sends it from the event loop.

Left to the bridge, a slow reader would keep one of the few threads that serve everybody's pages,
and a file would be read to its end for a reader who has gone.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse

from portal.refusals import Refusal
from portal.storage.blobs import user_holder
from portal.storage.exchange import Application, Exchange, Message, Receive, Scope, Send

MAX_DOWNLOADS = 64  # at a time for each holder, since each has a thread and a buffer

Handler = Callable[[HttpRequest], HttpResponseBase]

_SCOPE_KEY = "roost.handover"
_under_way: Counter[str] = Counter()  # touched only on the event loop


class Download(StreamingHttpResponse):
    def __init__(self, chunks: Iterator[bytes], status: int, headers: Mapping[str, str]) -> None:
        # Through chain(), so that closing this response leaves the chunks open.
        super().__init__(itertools.chain(chunks), status=status, headers=dict(headers))
        self.chunks = chunks


@dataclass
class _Handover:
    holder: str = ""
    chunks: Iterator[bytes] | None = None
    start: Message | None = None


def hand_over_downloads(get_response: Handler) -> Handler:
    """The Django middleware that leaves a Download's body to `streamed`."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        handover = request.META.get("asgi.scope", {}).get(_SCOPE_KEY)
        if handover is not None and isinstance(response, Download):
            response.streaming_content = iter(())
            if request.method != "HEAD":
                handover.holder = user_holder(request.user.pk or 0)
                handover.chunks = response.chunks
        return response

    return middleware


def streamed(bridge: Application) -> Application:
    """Wraps the ASGI application that runs Django's WSGI handler."""

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        handover = _Handover()

        async def hold_back(message: Message) -> None:
            if handover.chunks is None:
                await send(message)
            elif message["type"] == "http.response.start":
                handover.start = message

        await bridge({**scope, _SCOPE_KEY: handover}, receive, hold_back)
        if handover.chunks is None or handover.start is None:
            return
        exchange = Exchange(scope, receive, send)
        async with exchange.answering_refusals():
            with one_more_download(handover.holder):
                await exchange.start_with(handover.start)
                await exchange.stream(handover.chunks)

    return application


@contextmanager
def one_more_download(holder: str) -> Iterator[None]:
    if _under_way[holder] >= MAX_DOWNLOADS:
        raise Refusal(
            f"You have {MAX_DOWNLOADS} downloads under way, the most allowed. "
            "Try again when one has ended.",
            code="too_many_downloads",
            status=429,
            extra={"retry_after": 2},
        )
    _under_way[holder] += 1
    try:
        yield
    finally:
        _under_way[holder] -= 1
