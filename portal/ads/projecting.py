"""Which ads a query picks, and what it shows of them."""

from typing import NamedTuple

from portal.refusals import Refusal
from roost.classad import Ad, Expr, ParseError, parse
from roost.protocol import AdText


class Wanted(NamedTuple):
    constraint: Expr | None
    attributes: frozenset[str] | None  # lower-cased; None for all

    @classmethod
    def read(cls, constraint: str, attributes: str) -> "Wanted":
        names = frozenset(attributes.lower().replace(",", " ").split())
        try:
            return cls(parse(constraint) if constraint.strip() else None, names or None)
        except ParseError as error:
            message = f"The constraint is not an expression: {error}."
            raise Refusal(message, code="bad_constraint") from None

    def of(self, ad: Ad) -> AdText | None:
        """None if it is not picked. Whatever the named attributes refer to comes with them."""
        if self.constraint and not self.constraint.holds(ad):
            return None
        if self.attributes is None:
            return ad.to_text()
        return ad.to_text(ad.closure(self.attributes))
