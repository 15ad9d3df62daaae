"""The progress bar of the long-running commands."""

from rich.console import Console
from rich.progress import Progress, ProgressColumn


class _VisibleCursorConsole(Console):
    def show_cursor(self, show: bool = True) -> bool:
        """Never hide the cursor, since SIGINT terminates the process before it is restored."""
        return False


def create_progress_bar(*columns: str | ProgressColumn) -> Progress:
    """Return a progress bar on standard error, disabled unless that is a terminal."""
    console = _VisibleCursorConsole(stderr=True)
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
