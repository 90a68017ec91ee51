"""The gamma curve, between stored values and light."""

from torch import Tensor


def raised(values: Tensor, exponent: Tensor | float) -> Tensor:
    """`values`, which are not negative, to the power `exponent`. This is several times faster than `pow`."""
    return values.log().mul_(exponent).exp_()
