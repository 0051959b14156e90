"""`update`: the comparisons that an archive still needs. Nothing heavy is imported until one is due."""

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cdtools.archive import readiness, sites
from cdtools.archive.comparing import compare
from cdtools.archive.contents import digest, stamp
from cdtools.archive.ledger import Entry, Ledger
from cdtools.archive.sites import Comparison, OnFailure, Site
from cdtools.errors import CdtoolsError, InputError, OutputError, UsageError
from cdtools.messages import warn
from cdtools.settings import Alignment, Extras, PathArg, Prediction, Reading, Updating, Writing
from cdtools.survey.batch import run_batch
from cdtools.version import VERSION

HISTORY = "history.gpkg"
_LOCK = ".cdtools-update.lock"


def update(
    archive: PathArg,
    output: PathArg,
    *,
    updating: Updating = Updating(),
    prediction: Prediction = Prediction(),
    extras: Extras = Extras(),
    alignment: Alignment = Alignment(),
    register: bool = True,
    footprints: PathArg | None = None,
    reading: Reading = Reading(),
    writing: Writing = Writing(),
    on_result: Callable[[Comparison], None] | None = None,
    on_failure: OnFailure | None = None,
) -> list[Comparison]:
    """Bring the results of `archive/SITE/DATE/` up to date, and return the comparisons that were made.

    `on_result` is called as each ends. A failure does not stop the others: it goes to `on_failure` with its job's
    name, or without that is raised at the end.
    """
    archive, results = os.fspath(archive), os.fspath(output)
    baseline = sites.parse_baseline(updating.baseline)
    _require_places(archive, results)
    settings = {
        "prediction": prediction,
        "extras": extras,
        "alignment": alignment,
        "register": register,
        "footprints": footprints,
        "reading": reading,
        "writing": writing,
    }
    run = _Run(on_result, on_failure)
    with nullcontext(True) if updating.dry_run else _locked(results) as ours:
        if not ours:
            warn(f"Another update of {results} is running. This one leaves the work to it.")
            return []
        found = sites.find(archive, results, baseline, run.fail)
        ledgers = {site.results: Ledger(site.results) for site in found}
        wanted = [(comparison, ledgers[site.results]) for site in found for comparison in site.certain]
        due = readiness.due(wanted, _recipe(settings), updating.settle_s, again=writing.overwrite)
        if updating.dry_run:
            for each in due:
                run.tell(each.comparison)
        else:
            with closing(run_batch(due, partial(compare, settings))) as ended:
                for each, result in ended:
                    with run.job(f"{each.comparison.before}\t{each.comparison.after}"):
                        _enter(each.comparison, result, ledgers[each.comparison.site_results], run)
            for site in found:
                with run.job(os.path.join(site.results, HISTORY)):
                    _keep_history(site, ledgers[site.results], writing)
    if run.failures:
        lines = "".join(f"\n{name.replace(chr(9), ' and ')}: {error}" for name, error in run.failures)
        raise CdtoolsError(f"Part of {archive} could not be brought up to date.{lines}") from run.failures[0][1]
    return run.made


@dataclass
class _Run:
    on_result: Callable[[Comparison], None] | None
    on_failure: OnFailure | None
    made: list[Comparison] = field(default_factory=list)
    failures: list[tuple[str, Exception]] = field(default_factory=list)

    def tell(self, comparison: Comparison) -> None:
        self.made.append(comparison)
        if self.on_result:
            self.on_result(comparison)

    def fail(self, name: str, error: Exception) -> None:
        if self.on_failure:
            self.on_failure(name, error)
        else:
            self.failures.append((name, error))

    @contextmanager
    def job(self, name: str) -> Iterator[None]:
        try:
            yield
        except (UsageError, BrokenPipeError):
            raise
        except Exception as error:
            self.fail(name, error)


def _enter(comparison: Comparison, result: Callable[[], tuple[Entry, list[str]]], ledger: Ledger, run: _Run) -> None:
    try:
        entry, warnings = result()
    except UsageError:
        raise
    except Exception:
        ledger.forget(comparison.name)
        raise
    main, earlier = os.path.relpath(comparison, ledger.folder), ledger.entries.get(comparison.name)
    # Told first and recorded second: after a kill between the two, a result is told twice rather than never.
    if not earlier or earlier.files.get(main) != entry.files.get(main):
        for message in warnings:
            warn(f"{comparison.folder}: {message}")
        run.tell(comparison)
    ledger.record(comparison.name, entry)


def _keep_history(site: Site, ledger: Ledger, writing: Writing) -> None:
    if not site.oldest or site.doubtful:
        return
    # Results outlast old surveys that were cleared away. Others that are no longer called for would count twice.
    others = ledger.entries.keys() - {HISTORY, *(each.name for each in site.comparisons)}
    ledger.forget(*(name for name in others if name.partition("_")[2] > site.oldest))
    outlasting = [name for name in sites.results_in(site.results) if name.partition("_")[2] <= site.oldest]
    names = {*ledger.entries, *outlasting} - {HISTORY}
    paths = {name: os.path.join(site.results, name, "changes.gpkg") for name in names}
    stamps = {name: known for name, path in sorted(paths.items()) if (known := stamp(path))}
    key, target = digest([VERSION, stamps]), os.path.join(site.results, HISTORY)
    if (stamps or HISTORY in ledger.entries) and (writing.overwrite or not ledger.holds(HISTORY, key)):
        from cdtools.archive import history

        history.write(Path(target), {name.partition("_")[::2]: Path(paths[name]) for name in stamps}, writing)
        ledger.record(HISTORY, Entry(key, {HISTORY: stamp(target)}))


def _recipe(settings: Mapping[str, Any]) -> str:
    """What stands for the settings. One name in another working folder is another file."""
    groups = {**settings, "writing": replace(settings["writing"], overwrite=False)}.values()
    values = [value for group in groups for value in (vars(group).values() if is_dataclass(group) else [group])]
    named = [os.fspath(value) if isinstance(value, os.PathLike) else value for value in values]
    return digest([VERSION, *(os.path.realpath(v) if isinstance(v, str) and os.path.isfile(v) else v for v in named)])


def _require_places(archive: str, results: str) -> None:
    if "://" in results or results.startswith("/vsi"):
        raise UsageError(f"-o {results} is not a local path. Write locally, then copy the result.")
    if not os.path.isdir(archive):
        raise InputError(f"{archive} is not a folder. Give the one that holds SITE/DATE/.")
    inner, outer = Path(results).resolve(), Path(archive).resolve()
    if inner.is_relative_to(outer) and inner.parent != outer:
        raise UsageError(f"-o {results} would put results among the surveys. Give a folder of their own.")


@contextmanager
def _locked(results: str) -> Iterator[bool]:
    """Whether this run has the results to itself. The system lets go of the lock however the run ends."""
    with ExitStack() as stack:
        try:
            os.makedirs(results, exist_ok=True)
            file = stack.enter_context(open(os.path.join(results, _LOCK), "ab"))
        except OSError as error:
            raise OutputError(f"{results} cannot be written ({error.strerror}).") from error
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some network file systems have no locks. Runs may then repeat each other's work, but not spoil it.
            ours = not isinstance(error, BlockingIOError)
        else:
            ours = True
        yield ours
