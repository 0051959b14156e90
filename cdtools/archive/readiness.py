"""Which comparisons are out of date, and have surveys that are whole."""

import time
from collections.abc import Iterable

from cdtools.archive.comparing import Due
from cdtools.archive.contents import Contents, digest, look_at
from cdtools.archive.ledger import Ledger
from cdtools.archive.sites import Comparison
from cdtools.messages import log, warn

_LONGEST_WAIT_S = 10.0  # a survey that needs longer to settle is left for the next run


def due(wanted: Iterable[tuple[Comparison, Ledger]], recipe: str, settle_s: float, again: bool) -> list[Due]:
    """`recipe` stands for the settings. With `again`, finished comparisons are due too."""
    seen: dict[str, Contents] = {}
    stale = []
    for comparison, ledger in wanted:
        surveys = comparison.before, comparison.after
        seen.update({survey: look_at(survey) for survey in surveys if survey not in seen})
        digests = seen[comparison.before].digest, seen[comparison.after].digest
        key = digest([recipe, digests])
        if again or not ledger.holds(comparison.name, key):
            stale.append(Due(comparison, digests, key))
    needed = {path: seen[path] for each in stale for path in (each.comparison.before, each.comparison.after)}
    whole = _whole(needed, settle_s)
    return [each for each in stale if {each.comparison.before, each.comparison.after} <= whole]


def _whole(surveys: dict[str, Contents], settle_s: float) -> set[str]:
    lacking_s = {survey: settle_s - contents.quiet_s for survey, contents in surveys.items()} if settle_s else {}
    # Capped by `settle_s` for a file server whose clock is ahead.
    soon = {survey: wait_s for survey, s in lacking_s.items() if 0 < (wait_s := min(s, settle_s)) <= _LONGEST_WAIT_S}
    time.sleep(max(soon.values(), default=0))
    whole = set()
    for survey, contents in surveys.items():
        settled = look_at(survey) == contents if survey in soon else lacking_s.get(survey, 0) <= 0
        if not settled or contents.empty:
            log.info("%s is still being copied, and is left for the next run", survey)
        elif contents.unfinished:
            warn(f"{contents.unfinished} is an unfinished copy, so its survey waits. Finish it or remove it.")
        else:
            whole.add(survey)
    return whole
