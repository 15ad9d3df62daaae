"""The limit on Arb's working precision, and changes of precision within a certification."""

from combband.exceptions import ProjectionError

MAX_BITS = 2**17


def validate_precision(bits: float, digits: int) -> int:
    """Return `bits` as an integer, or raise ProjectionError if it exceeds `MAX_BITS`."""
    if not bits <= MAX_BITS:
        raise ProjectionError(
            f"Certifying digits={digits} for a point of this dynamic range needs {bits:.0f} bits "
            f"of precision, and the limit is {MAX_BITS}."
        )
    return int(bits)


def set_working_precision(bits: float, digits: int) -> None:
    """Set python-flint's process-wide precision to `bits`, in order to certify `digits` digits.

    The caller must be inside `use_precision`, which holds the lock and restores the precision on
    exit. Raises ProjectionError if `bits` exceeds `MAX_BITS`.
    """
    from flint import ctx

    ctx.prec = validate_precision(bits, digits)
