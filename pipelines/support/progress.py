"""Messages and progress bars, all on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
LOG_INTERVAL_S = 30


def say(message: str) -> None:
    console.print(message)


def warn(message: str) -> None:
    console.print(message, style="yellow")


@contextmanager
def silenced() -> Iterator[None]:
    was_quiet, console.quiet = console.quiet, True
    try:
        yield
    finally:
        console.quiet = was_quiet


@contextmanager
def progress(title: str, total: float | None, done: float = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount=1, note=None)`. A log file gets a line now and then, not a bar."""
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left {task.fields[note]}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task_id = bar.add_task(title, total=total, completed=int(done), note="")
    task, logged = bar.tasks[0], time.monotonic()

    def advance(amount: float = 1, note: str | None = None) -> None:
        nonlocal logged
        bar.advance(task_id, amount)
        if note is not None:
            bar.update(task_id, note=note)
        if bar.disable and time.monotonic() - logged > LOG_INTERVAL_S:
            logged = time.monotonic()
            left = timedelta(seconds=round(task.time_remaining or 0))
            say(f"{title}: {task.percentage:.0f} %, {left} left {task.fields['note']}")

    with bar:
        yield advance
