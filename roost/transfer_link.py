"""A transfer's requests, which are tried again while a fault looks temporary."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
import requests

T = TypeVar("T")

_TIMEOUTS = (30, 300)  # to connect or to send a piece; to hear an answer
_TEMPORARY = {408, 423, 429, 502, 503, 504}
_LONGEST_PAUSE_SECONDS = 10
_OFFER_AGAIN = {"no_upload", "wrong_offset"}
_BROKEN = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)


class TransferError(Exception):
    """`retryable`: the same transfer may work later, and then carries on where it stopped."""

    def __init__(
        self, message: str, retryable: bool = False, code: str = "", status: int | None = None
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.code = code
        self.status = status  # None: the portal did not refuse; the fault is here or on the way


class _Temporary(TransferError):
    """Worth trying again within moments."""

    pause = 0.0  # if the portal asked for one


class Link:
    def __init__(self, session: requests.Session, url: str, patience: float) -> None:
        self._session = session
        self._url = url.rstrip("/")
        self._patience = patience

    def request(self, method: str, route: str, **options: Any) -> requests.Response:
        response = self._session.request(
            method, f"{self._url}/{route}", timeout=_TIMEOUTS, allow_redirects=False, **options
        )
        if response.status_code >= 300:
            raise _refusal(response)
        return response

    def post(self, route: str, message: object, **options: Any) -> requests.Response:
        headers = {"Content-Type": "application/json"}
        body = msgspec.json.encode(message)
        return self.request("POST", route, data=body, headers=headers, **options)

    def ask(self, route: str, message: object, shape: type[T]) -> T:
        return self.persist(lambda: answer(self.post(route, message), shape))

    def persist(self, attempt: Callable[[], T], advance: Callable[[], int] = lambda: 0) -> T:
        """Gives up when faults have gone on for the whole patience with no `advance`."""
        furthest, deadline, delay = -1, 0.0, 0.0
        while True:
            try:
                with self._naming_network_faults():
                    return attempt()
            except _Temporary as fault:
                if advance() > furthest:
                    furthest, deadline, delay = advance(), time.monotonic() + self._patience, 0.1
                if time.monotonic() >= deadline:
                    raise
                time.sleep(max(delay, fault.pause))
            delay = min(2 * delay, 3.0)

    @contextmanager
    def _naming_network_faults(self) -> Iterator[None]:
        try:
            yield
        except requests.exceptions.SSLError as error:
            kind = TransferError if "CERTIFICATE" in str(error) else _Temporary
            message = f"The secure connection to {self._url} failed: {error}"
            raise kind(message, retryable=True, code="unreachable") from error
        except _BROKEN as error:
            raise _Temporary(
                f"The portal at {self._url} does not answer. Check that it is running, "
                "and try again: what has been transferred is kept.",
                retryable=True,
                code="unreachable",
            ) from error
        except requests.RequestException as error:
            raise TransferError(f"Cannot ask {self._url}: {error}", code="unreachable") from error


def asked_pause(response: requests.Response) -> float:
    """After a 429 that soon passes; else 0. Clients that were refused together return apart."""
    text = response.headers.get("Retry-After", "") if response.status_code == 429 else ""
    seconds = int(text) if text.isdecimal() and len(text) < 9 else 0
    return seconds * random.uniform(1, 1.5) if seconds <= _LONGEST_PAUSE_SECONDS else 0


def _refusal(response: requests.Response) -> TransferError:
    status = response.status_code
    try:
        body = response.json()
        message, code = str(body["detail"]), str(body.get("code", ""))
    except (ValueError, TypeError, KeyError):  # a proxy's page
        message, code = f"{response.url} answered {status} {response.reason}.", ""
    if code == "too_many_uploads":  # that takes days to pass
        return TransferError(message, True, code, status)
    if status in _TEMPORARY or code in _OFFER_AGAIN:
        fault = _Temporary(message, True, code, status)
        fault.pause = asked_pause(response)
        return fault
    return TransferError(message, status >= 500 and code != "damaged", code, status)


def answer(response: requests.Response, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except msgspec.DecodeError:
        raise TransferError(f"{response.url} does not answer as a Roost portal does.") from None
