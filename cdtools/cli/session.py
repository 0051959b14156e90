"""One run of a command: its messages on standard error, and its exit status."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import typer

from cdtools.cli.options import Console
from cdtools.errors import CdtoolsError, UsageError
from cdtools.messages import log
from cdtools.survey.execution import execution

FAILED, WRONG_USAGE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


class _Formatter(logging.Formatter):
    def __init__(self, command: str) -> None:
        super().__init__()
        self._command = command

    def formatMessage(self, record: logging.LogRecord) -> str:
        # A file's name must not be able to move the cursor or forge a line.
        text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in record.message)
        return f"{self._command}: {'warning: ' * (record.levelno == logging.WARNING)}{text}"


@dataclass
class Session:
    context: typer.Context
    console: Console
    status: int = 0

    @contextmanager
    def job(self, name: str = "") -> Iterator[None]:
        """A failure inside is reported, with the job's name if the message lacks it, and the next job still runs."""
        try:
            yield
        except (UsageError, BrokenPipeError, typer.Exit):
            raise
        except Exception as error:
            self.fail(name, error)

    def fail(self, name: str, error: Exception) -> None:
        message = str(error)
        if not isinstance(error, CdtoolsError | OSError):
            message = f"{type(error).__name__}: {error}. That is a fault in cdtools; -v shows where."
        if name and not any(part and part in message for part in name.split("\t")):
            message = f"{name.replace(chr(9), ' and ')}: {message}"
        log.error("%s", message, exc_info=self.console.verbose and not isinstance(error, CdtoolsError) and error)
        self.status = FAILED

    def write(self, text: str) -> None:
        sys.stdout.buffer.write(os.fsencode(text))
        sys.stdout.buffer.flush()

    def print_path(self, *paths: str | os.PathLike[str]) -> None:
        """One line. A leading dash is hidden, so that the next program does not take the path for a flag."""
        texts = [os.fspath(path) for path in paths]
        line = "\t".join("./" * text.startswith("-") + text for text in texts)
        self.write(line + ("\0" if self.console.null else "\n"))


@contextmanager
def session(context: typer.Context, console: Console) -> Iterator[Session]:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(context.command_path))
    if not console.verbose:  # some libraries, such as Dask, set their own levels
        handler.addFilter(logging.Filter(log.name))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO if console.verbose else logging.ERROR if console.quiet else logging.WARNING)
    run = Session(context, console)
    progress = sys.stderr.isatty() and not console.quiet
    try:
        with execution(console.threads, progress=progress, jobs=console.jobs, scheduler=console.scheduler), run.job():
            yield run
    except UsageError as error:
        log.error("%s", error)
        run.status = WRONG_USAGE
    except KeyboardInterrupt:
        run.status = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush would complain
        run.status = PIPE_CLOSED
    raise typer.Exit(run.status)
