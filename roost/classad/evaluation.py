"""The public `evaluate`: from text to value in one call."""

from collections.abc import Mapping

from .expressions import Ad, parse_cached
from .values import Value

_MOST_ADS = 2048

# By the mapping's id, with a copy of it: comparing is several times faster than hashing.
_ads: dict[int, tuple[dict[str, str], Ad]] = {}


def evaluate(
    expr: str, my: Mapping[str, str] | None = None, target: Mapping[str, str] | None = None
) -> Value:
    """Evaluate expression text. `my` and `target` map attribute names to expression text.

    Raises ParseError if any of the texts is not an expression.
    """
    return parse_cached(expr).evaluate(_ad(my) if my else None, _ad(target) if target else None)


def _ad(texts: Mapping[str, str]) -> Ad:
    known = _ads.get(id(texts))
    if known and known[0] == texts:
        return known[1]
    copy = dict(texts)
    ad = Ad.from_valid_text(copy)
    if len(_ads) >= _MOST_ADS:
        _ads.clear()
    _ads[id(texts)] = copy, ad
    return ad
