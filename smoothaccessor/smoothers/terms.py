"""How the terms of a `coefficients` table are spelt: as Python expressions that give the fit as written."""

from keyword import iskeyword

from .base import Kind

COEFFICIENTS = {"term": Kind.TEXT, "coef": Kind.NUMBER, "se": Kind.NUMBER, "p": Kind.NUMBER}
"""A fit may give the `variance` of each coefficient, as `Fit.variance` would, in place of `se` and `p`."""


def variable(name: str) -> str:
    """Spell a predictor, in backticks if its name is no identifier."""
    return name if name.isidentifier() and not iskeyword(name) else f"`{name}`"


def number(value: float) -> str:
    """Spell a number with the fewest digits that give it back exactly."""
    return repr(float(value) + 0.0).removesuffix(".0")


def difference(name: str, origin: float) -> str:
    """Spell the distance from an origin, without brackets: `x-58`, `x+3` or `x`."""
    if origin == 0:
        return variable(name)
    return f"{variable(name)}{'-' if origin > 0 else '+'}{number(abs(origin))}"


def hinge(name: str, knot: float, sign: int = 1) -> str:
    """Spell max(0, sign * (x - knot)): `h(x-58)` or `h(58-x)`."""
    return f"h({difference(name, knot)})" if sign > 0 else f"h({number(knot)}-{variable(name)})"
