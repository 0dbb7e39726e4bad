"""The limits on the size of a request. Whatever can grow without bound estimates its size, and asks here.

It asks when it fits, and not when its settings are made, so that a new limit never shuts out a saved model.
"""

LIMITS = {
    "gigabytes": (16, "GB of working memory"),
    "hours": (1, "hours of one core's time"),
    "points": (1e18, "points"),
    "surplus": (2e7, "more coefficients in memory than there are rows"),
    "coefficients": (2000, "coefficients"),
    "errors": (4000, "standard errors in one series"),
    "landmarks": (10_000, "landmarks"),
    "monomials": (20_000, "monomials in each window"),
    "seasons": (20, "seasons"),
    "breaks": (500, "breaks"),
}
"""The most of each measure, and its name in an error."""


class TooLarge(ValueError):
    """A request passes one of the `LIMITS`."""


def check_size(request: str, cure: str, **sizes: float) -> None:
    """Refuse a request that passes one of the `LIMITS`, before any of its work is done."""
    for measure, size in sizes.items():
        limit, unit = LIMITS[measure]
        if not size <= limit:
            raise TooLarge(
                f"{request} would need {_shown(size)} {unit}; the limit is {_shown(limit)}. {cure}"
            )


def check_seasons(seasons: object) -> None:
    """Each season has up to 100 coefficients, and the cost is their cube."""
    if isinstance(seasons, tuple):
        check_size(
            "This model", "List only the periods that are real: each has its harmonics.", seasons=len(seasons)
        )


def _shown(size: float) -> str:
    return f"{size:,.0f}" if 100 <= size < 1e12 else f"{min(size, 1e308):.3g}"
