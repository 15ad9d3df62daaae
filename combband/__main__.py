"""The entry point of `combband`. It configures SIGINT handling before any slow import."""

import os
import signal


def main() -> None:
    # Python handles SIGINT only between bytecodes, and compiled code may run for minutes.
    # SIG_DFL terminates the process immediately, except for PID 1 in a container.
    """Configure SIGINT handling and warning filters, then run the command line."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler and os.getpid() != 1:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The resource trackers of multiprocessing and joblib then free the semaphores: no warning.
    filters = os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker:UserWarning"
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))

    from combband import cli

    cli.main()


if __name__ == "__main__":
    main()
