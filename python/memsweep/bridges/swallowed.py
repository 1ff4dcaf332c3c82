"""Turns failures that a library notes and then carries on from into failures of the step."""

import io
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

from memsweep import System


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


def report(system: System, errors: list[str]) -> None:
    """Fails on the first error, unless the sweep's `ignore_errors` says to go on."""
    if errors and not system.options.get("ignore_errors"):
        raise RuntimeError(f"the library carried on after an error: {errors[0]}")


def is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


@contextmanager
def logged_errors(
    system: System, logger: str, counts: Callable[[logging.LogRecord], bool] = is_error
) -> Iterator[None]:
    """Reports the errors that this logger, or one under it, logs meanwhile."""
    collector = _Collector()
    collector.addFilter(counts)
    logging.getLogger(logger).addHandler(collector)
    try:
        yield
    finally:
        logging.getLogger(logger).removeHandler(collector)
    report(system, collector.messages)


@contextmanager
def printed_errors(system: System, pattern: str) -> Iterator[None]:
    """Reports the lines printed meanwhile that start with this pattern."""
    with redirect_stdout(io.StringIO()) as printed:
        yield
    report(system, [line for line in printed.getvalue().splitlines() if re.match(pattern, line)])
