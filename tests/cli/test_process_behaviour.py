"""The command as a process: SIGINT, closed pipes, exit statuses and unwritable directories."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

import combband
from combband._utils.signals import write_uninterrupted

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs process groups")
TIMEOUT_SECONDS = 60  # reached only if a process hangs


@contextmanager
def start_python(*arguments, **options):
    """Start Python in its own process group, as a terminal does."""
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def assert_interrupted_without_traceback(process):
    # The pipes close only when every worker has exited too.
    _, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    assert "Traceback" not in errors
    assert "Warning" not in errors
    assert process.returncode == -signal.SIGINT  # which a shell reports as 130


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_sigint_terminates_command_during_worker_startup(send):
    with start_python("-m", "combband", "verify") as process:
        assert "Checking" in process.stderr.readline()
        send(process.pid, signal.SIGINT)
        assert_interrupted_without_traceback(process)


def test_sigint_terminates_native_call(tmp_path):
    script = tmp_path / "endless.py"
    script.write_text("import flint\nprint('begun')\npow(flint.fmpz(3), 2**10**7, 2**10**7 - 1)")
    with start_python("-m", "combband", "verify", script) as process:
        assert process.stderr.readline() == "begun\n"
        os.killpg(process.pid, signal.SIGINT)
        assert_interrupted_without_traceback(process)


def test_workers_log_compilation_and_terminate_on_sigint(tmp_path, pytestconfig):
    arguments = (
        "run",
        pytestconfig.rootpath / "examples" / "subsets.toml",
        "--jobs",
        2,
        "--out",
        tmp_path / "out",
    )
    empty_cache_environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with start_python("-m", "combband", *arguments, env=empty_cache_environment) as process:
        assert any("runs done" in line for line in process.stderr)
        assert "Compiling" in process.stderr.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert_interrupted_without_traceback(process)


def test_sigint_is_deferred_during_file_write(tmp_path):
    class InterruptingPath:
        def write_bytes(self, content):
            signal.raise_signal(signal.SIGINT)
            (tmp_path / "file").write_bytes(content)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write_uninterrupted(InterruptingPath(), b"whole")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (tmp_path / "file").read_bytes() == b"whole"


@pytest.mark.parametrize("command", [["--help"], ["check", "x^2 >= 0"], ["verify", "osmd.2.naive"]])
def test_closed_stdout_exits_with_sigpipe_status(command):
    with start_python("-m", "combband", *command) as process:
        process.stdout.close()
        assert [line for line in process.stderr if not line.startswith("Checking")] == []
        assert process.wait() == 141


def test_closed_stderr_exits_with_sigpipe_status():
    with start_python("-m", "combband", "check", "x >=") as process:
        process.stderr.close()
        assert process.wait() == 141


def test_output_escapes_unencodable_characters():
    command = [sys.executable, "-m", "combband", "check", "η^2 >= 0"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert output == b"proved: 0 <= \\u03b7**2\n"


@pytest.mark.parametrize(
    ("error", "expected_status"),
    [
        *((kind, 70) for kind in ("TypeError", "KeyError", "ZeroDivisionError", "EOFError")),
        ("ValueError", 2),
        ("ArithmeticError", 70),
        ("ProjectionError", 1),
    ],
)
def test_exception_type_determines_exit_status(error, expected_status):
    program = (
        "from combband import ProjectionError, cli; from combband.prover.checker import api\n"
        f"def raise_error(*arguments, **options): raise {error}('injected')\n"
        "api.check = raise_error; cli.main()"
    )
    with start_python("-c", program, "check", "x >= 0") as process:
        _, errors = process.communicate()
    assert process.returncode == expected_status
    assert "injected" in errors
    assert ("Traceback" in errors) == (expected_status == 70)


def test_compiled_function_runs_without_writable_cache_directory(tmp_path):
    # No directory can be created under a file, even by root.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    script = tmp_path / "routine.py"
    script.write_text(
        "from combband._jit.decorators import jit_cached\n"
        "@jit_cached\ndef double_value(x): return 2 * x\nprint(double_value(21))"
    )
    cache_variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert (
        subprocess.check_output([sys.executable, script], env=os.environ | cache_variables)
        == b"42\n"
    )


def test_cli_version_matches_citation_file(pytestconfig):
    printed = subprocess.check_output([sys.executable, "-m", "combband", "--version"], text=True)
    assert printed == f"combband {combband.__version__}\n"
    assert (
        f"\nversion: {combband.__version__}\n"
        in (pytestconfig.rootpath / "CITATION.cff").read_text()
    )
