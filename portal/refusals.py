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

    def as_json(self) -> dict[str, object]:
        return {"detail": self.message, "code": self.code, **self.extra}
