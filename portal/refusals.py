"""How an action says no."""

from collections.abc import Mapping


class Refusal(Exception):
    """Its message tells the user what happened and what to do; its code is for programs."""

    def __init__(
        self,
        message: str,
        code: str = "refused",
        status: int = 400,
        extra: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.status = status
        self.extra = dict(extra or {})

    @property
    def headers(self) -> dict[str, str]:
        seconds = self.extra.get("retry_after")
        return {} if seconds is None else {"Retry-After": str(seconds)}

    def as_json(self) -> dict[str, object]:
        return {"detail": self.message, "code": self.code, **self.extra}
