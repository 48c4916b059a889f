"""Requests to one portal, with typed answers and errors that name their cause."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qs, quote, urlsplit

import msgspec
import requests

from roost import __version__, trust
from roost.addresses import pin_in
from roost.records import Page
from roost.submit.findings import Finding
from roost.transfer import TransferError
from roost.transfer_link import asked_pause

from . import securing
from .errors import RoostError, Unreachable

T = TypeVar("T")

CONNECT_SECONDS = 10.0
ANSWER_SECONDS = 300.0
_PAGE_ROWS = 10_000
_JSON = {"Content-Type": "application/json"}
_GATEWAY_FAULTS = {502, 503, 504}
_OUTAGES = {"disk_full": "The portal's disk is full."}


class _Refusal(msgspec.Struct):
    detail: str
    code: str
    findings: list[Finding] = []


class Connection:
    def __init__(self, url: str, token: str, pin: str = "") -> None:
        self._pin = pin or pin_in(token)
        self.url = url
        with self._naming_network_faults():
            self.url, self.session = securing.open_session(url, self._pin)
        self.session.headers["User-Agent"] = f"roost/{__version__}"
        if token:
            self.session.headers["Authorization"] = f"Bearer {token}"
        # The folder of the last submit, by a digest of its files. Its batch keeps it there.
        self.last_folder: dict[bytes, str] = {}

    def get(self, route: str, shape: type[T], seconds: float = ANSWER_SECONDS, **query: Any) -> T:
        return self._ask("GET", route, shape, seconds, params=query)

    def query(self, route: str, message: object, shape: type[T], seconds: float) -> T:
        """A POST that only reads."""
        options = {"data": msgspec.json.encode(message), "headers": _JSON}
        return self._ask("POST", route, shape, seconds, **options)

    def post(self, route: str, message: object, shape: type[T], key: str = "") -> T:
        return self.send("POST", route, message, shape, key)

    def delete(self, route: str) -> None:
        self._ask("DELETE", route, type(None), ANSWER_SECONDS)

    def send(self, method: str, route: str, message: object, shape: type[T], key: str = "") -> T:
        try:
            body = msgspec.json.encode(message)
        except UnicodeEncodeError as error:
            told = error.object[max(0, error.start - 20) : error.end + 20]
            raise RoostError(f"The text {told!a} is not valid Unicode.", "invalid") from None
        headers = dict(_JSON)
        if key:
            headers["Idempotency-Key"] = quote(key, errors="backslashreplace")
        return self._ask(method, route, shape, ANSWER_SECONDS, data=body, headers=headers)

    def rows(self, route: str, row: type[T], **query: Any) -> Iterator[T]:
        """Every page of a list. The token goes only to this portal, wherever `next` points."""
        query.setdefault("limit", _PAGE_ROWS)
        while True:
            page = self.get(route, Page[row], **query)  # type: ignore[valid-type]
            yield from page.results
            if page.next is None:
                return
            query["after"] = parse_qs(urlsplit(page.next).query)["after"]

    def content(self, route: str, **query: Any) -> bytes:
        response = self._request("GET", route, ANSWER_SECONDS, params=query)
        if response.status_code != 200:
            self._read(response, type(None))
            raise self._strange(response)
        return response.content

    def save(self, route: str, to: Path, **query: Any) -> None:
        """An earlier file stays as it is unless the whole answer arrives."""
        with self._request("GET", route, ANSWER_SECONDS, params=query, stream=True) as response:
            if response.status_code != 200:
                self._read(response, type(None))
                raise self._strange(response)
            if not to.parent.is_dir():
                raise RoostError(f'There is no folder "{to.parent}" to save in.', "invalid")
            partial = to.with_name(f".{to.name}.{os.getpid()}.part")
            try:
                with partial.open("wb") as file, self._naming_network_faults():
                    file.writelines(response.iter_content(2**18))
                partial.replace(to)
            finally:
                partial.unlink(missing_ok=True)

    def _ask(self, method: str, route: str, shape: type[T], seconds: float, **options: Any) -> T:
        return self._read(self._request(method, route, seconds, **options), shape)

    def _request(
        self,
        method: str,
        route: str,
        seconds: float,
        params: Mapping[str, Any] | None = None,
        data: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        stream: bool = False,
    ) -> requests.Response:
        """Through the adapter alone: cookies, hooks and redirects would cost as much again."""
        url, request = f"{self.url}/api/v1/{route}", requests.PreparedRequest()
        with self._naming_network_faults():
            request.prepare_method(method)
            request.prepare_url(url, params)
            request.prepare_headers({**self.session.headers, **(headers or {})})
            request.prepare_body(data, None)
            deadline = time.monotonic() + seconds
            while True:
                response = self.session.get_adapter(url).send(
                    request,
                    timeout=(min(CONNECT_SECONDS, seconds), seconds),
                    proxies=self.session.proxies,
                )
                pause = asked_pause(response)
                if pause or not stream:
                    _ = response.content
                if not pause or time.monotonic() + pause > deadline:
                    return response
                time.sleep(pause)  # the portal did nothing, so any request may be repeated

    def _read(self, response: requests.Response, shape: type[T]) -> T:
        try:
            if response.status_code < 300:
                content = b"null" if response.status_code == 204 else response.content
                return msgspec.json.decode(content, type=shape)
            refusal = msgspec.json.decode(response.content, type=_Refusal)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self._strange(response) from None
        passing = response.status_code in _GATEWAY_FAULTS or refusal.code == "disk_full"
        kind = Unreachable if passing or asked_pause(response) else RoostError
        raise kind(refusal.detail, refusal.code, response.status_code, refusal.findings)

    def _strange(self, response: requests.Response) -> RoostError:
        status = response.status_code
        said = f"{status} {response.reason}"
        if status in _GATEWAY_FAULTS:
            return Unreachable(f"The portal at {self.url} is down: {said}.", "unreachable", status)
        if status == 500:
            message = f"The portal at {self.url} failed with {said}. Its log has the cause."
            return RoostError(message, "portal_error", status)
        if status == 413:
            return RoostError(f"The request is too large for {self.url}.", "too_large", status)
        if response.is_redirect:
            said += f", and points to {response.headers['Location']}"
        return RoostError(
            f"{self.url} is not a Roost portal, or not one of this version: it answered {said}. "
            'Check the address in ROOST_URL, or run "roost login URL".',
            "not_a_portal",
            status,
        )

    @contextmanager
    def _naming_network_faults(self) -> Iterator[None]:
        try:
            yield
        except requests.exceptions.SSLError as error:
            if refusal := trust.refused_certificate(error):
                message = trust.explain(self.url, refusal, pinned=bool(self._pin))
                raise RoostError(message, "insecure") from error
            message = f"The secure connection to {self.url} failed: {_first_cause(error)}."
            if "EOF" in message:  # as when the portal restarts
                raise Unreachable(message, "unreachable") from error
            advice = "If the portal serves plain HTTP, begin its address with http://."
            raise RoostError(f"{message} {advice}", "insecure") from error
        except (ValueError, UnicodeError) as error:  # requests' faults of a URL or a header
            raise RoostError(f"Cannot ask {self.url}: {error}", "invalid") from error
        except requests.RequestException as error:
            raise Unreachable(
                f"Cannot reach the portal at {self.url}: {_first_cause(error)}. "
                "Check the address, and that the portal is running.",
                "unreachable",
            ) from error


def _first_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return getattr(error, "strerror", None) or str(error)


@contextmanager
def transferring() -> Iterator[None]:
    try:
        yield
    except TransferError as error:
        passing = error.code == "unreachable" or error.status in _GATEWAY_FAULTS
        kind = Unreachable if passing else RoostError
        raise kind(str(error), error.code or "refused", error.status) from error


def persist(
    attempt: Callable[[], T], seconds: float, notice: Callable[[str], None] | None = None
) -> T:
    """Tries again for so long while the portal is down. `attempt` must be safe to repeat."""
    deadline, delay = time.monotonic() + seconds, 0.1
    while True:
        try:
            return attempt()
        except Unreachable as error:
            left = deadline - time.monotonic()
            if left <= 0:
                raise
            why = _OUTAGES.get(error.code, "The portal does not answer.")
        if notice:
            notice(f"{why} Trying again.")
            notice = None
        time.sleep(min(delay, left))
        delay = min(2 * delay, 2.0)
