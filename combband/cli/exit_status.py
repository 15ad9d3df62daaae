"""The exit statuses of `combband`, and the classification of exceptions into them."""

import dis
import traceback

EXIT_FAILURE, EXIT_BAD_INPUT = 1, 2
EXIT_INTERNAL_ERROR = 70  # EX_SOFTWARE in sysexits.h
EXIT_INTERRUPTED, EXIT_CLOSED_PIPE = 130, 141  # as a shell reports SIGINT and SIGPIPE

# Input is rejected by a `raise`, or by one in a call to compiled code.
_VALIDATING_INSTRUCTIONS = ("RAISE", "RERAISE", "CALL", "CACHE")


def classify_error(error: Exception) -> int:
    """Return the exit status for an `error` that a subcommand did not handle."""
    cause: BaseException = error
    while cause.__cause__:
        cause = cause.__cause__
    if isinstance(cause, KeyboardInterrupt):  # numba wraps Ctrl-C in a SystemError
        return EXIT_INTERRUPTED
    if isinstance(error, OSError) or (isinstance(error, ValueError) and not _is_unintended(error)):
        return EXIT_BAD_INPUT
    # A computation reports failure by a subclass of its own. The prover reports by verdicts alone.
    module = type(error).__module__
    is_from_package = module.startswith("combband.") and not module.startswith("combband.prover")
    if isinstance(error, ArithmeticError) and is_from_package:
        return EXIT_FAILURE
    return EXIT_INTERNAL_ERROR


def _is_unintended(error: ValueError) -> bool:
    """Return whether the type or the origin of `error` shows that it is no rejection of input."""
    if type(error).__name__ == "LinAlgError":
        return True
    entry = error.__traceback__
    if entry is None or type(error) is not ValueError:
        return False
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(entry)]
    if any(module.startswith("combband.prover.search") for module in modules):
        return True  # the search receives only checked terms
    while entry.tb_next:
        entry = entry.tb_next
    # Otherwise it is a bug if an operator or an unpacking failed, as on a mismatch of shapes.
    if not modules[-1].startswith("combband."):
        return False
    instruction = dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]]
    return not instruction.startswith(_VALIDATING_INSTRUCTIONS)
