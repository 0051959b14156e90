"""Kills, a full disk, a read-only folder and two runs at once. `make soak` runs many more of each."""

import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
from faults import Run
from scenes import load, tiny_surveys

import cdtools
from cdtools.survey.job import is_untouched

DETECT = ("detect 2023 2025 -o out --model rules --height",)
PIPE = ("register 2023 2025 -o out", "dndsm", "ndvi-mask", "refine", "predict --model rules", "vectorize")
both_ways = pytest.mark.parametrize("commands", [DETECT, PIPE], ids=["detect", "pipe"])


def visible(folder):
    return sorted(folder.glob("[!.]*"))


def content(out):
    rasters = {path.name: load(path).tobytes() for path in out.glob("*.tif")}
    return [path.name for path in visible(out)], rasters, cdtools.Result(out / "change.tif").changes


class Trial:
    """A job, and what it gives when nothing goes wrong."""

    def __init__(self, folder, commands, forks):
        self.run, self.out, self.forks = Run(folder, commands), folder / "out", forks
        self.inputs = [survey / "dsm.tif" for survey in tiny_surveys(folder)]
        # Results from before the survey was replaced, for a run to find in its way.
        final = self.inputs[1].read_bytes()
        shutil.copy(*self.inputs)
        assert forks(self.run)[0].status == 0
        self.outdated = self.out.rename(folder / "outdated")
        self.inputs[1].write_bytes(final)
        self.originals = [path.read_bytes() for path in self.inputs]
        [self.unbroken] = forks(self.run)
        self.expected = content(self.out)
        assert sorted(change.kind for change in self.expected[2]) == ["demolished", "new"]

    def reset(self, outdated):
        shutil.rmtree(self.out)
        if outdated:
            shutil.copytree(self.outdated, self.out)

    def assert_recovers(self):
        """Every file under a final name is whole, and the same command finishes the job."""
        assert [path.name for path in visible(self.out) if not is_untouched(path)] == []
        [again] = self.forks(self.run)
        assert (again.status, again.stdout) == (0, self.unbroken.stdout), again.stderr
        assert content(self.out) == self.expected
        assert [path.read_bytes() for path in self.inputs] == self.originals


@both_ways
def test_a_kill_leaves_no_partial_file_and_the_next_run_finishes(tmp_path, forks, sample, commands):
    trial, rng = Trial(tmp_path, commands, forks), np.random.default_rng(0)
    kills = 0
    while kills < sample(4, of=100):
        # Files are moved into place in a moment, which kills by the clock alone would nearly always miss.
        by_event = {"kill_at_event": int(rng.integers(trial.unbroken.events))}
        moment = by_event if kills % 2 else {"kill_at_cpu_s": rng.uniform(1e-3, trial.unbroken.cpu_s)}
        trial.reset(outdated=kills % 4 >= 2)
        [killed] = forks(replace(trial.run, **moment))
        assert killed.status in (0, -signal.SIGKILL, -signal.SIGPROF), killed.stderr
        kills += killed.status != 0
        trial.assert_recovers()


def test_a_kill_between_a_file_and_its_record_does_not_make_the_file_a_strangers(tmp_path, forks):
    cdtools.predict(*tiny_surveys(tmp_path), tmp_path / "out", prediction=cdtools.Prediction("rules"))
    first, second = (Run(tmp_path, (f"vectorize out/change.tif -o list.csv --min-area {m2}",)) for m2 in (10, 100))
    forks(first)
    for event in range(forks(second)[0].events)[-10:]:
        assert forks(first)[0].status == 0
        forks(replace(second, kill_at_event=event))
    assert forks(second)[0].status == 0
    assert (tmp_path / "list.csv").read_text().count("POLYGON") == 1


@pytest.mark.parametrize(
    "commands",
    [DETECT, PIPE, (f"{DETECT[0]} --cog",), ("dndsm 2023 2025 -o out/dndsm.npz", *PIPE[-2:])],
    ids=["detect", "pipe", "cog", "npz"],
)
def test_a_full_disk_is_a_message_and_the_next_run_finishes(tmp_path, forks, sample, commands):
    trial = Trial(tmp_path, commands, forks)
    largest = max(path.stat().st_size for path in visible(trial.out))
    for index, limit in enumerate(np.geomspace(200, 0.99 * largest, sample(3, of=12)).astype(int)):
        trial.reset(outdated=index % 2)
        [full] = forks(replace(trial.run, file_limit_bytes=int(limit)))
        assert full.is_orderly and (full.status == 1 or limit > largest / 2), full.stderr  # an index may be left out
        assert not list(trial.out.glob(".cdtools-partial*"))
        trial.assert_recovers()


@both_ways
def test_a_read_only_folder_is_a_message_unless_the_job_is_done(tmp_path, forks, commands):
    trial = Trial(tmp_path, commands, forks)
    for folder in (trial.out, *(path.parent for path in trial.inputs)):
        folder.chmod(0o555)
    [done] = forks(replace(trial.run, unprivileged=True))
    assert (done.status, done.stdout) == (0, trial.unbroken.stdout)
    trial.out.chmod(0o755)
    trial.reset(outdated=True)
    trial.out.chmod(0o555)
    [refused] = forks(replace(trial.run, unprivileged=True))
    assert refused.status == 1 and "cannot be written (Permission denied)" in refused.stderr
    trial.out.chmod(0o755)
    trial.assert_recovers()


@both_ways
def test_two_runs_at_once_both_finish(tmp_path, forks, sample, commands):
    trial = Trial(tmp_path, commands, forks)
    for index in range(sample(2, of=10)):
        trial.reset(outdated=index % 2)
        for outcome in forks(trial.run, trial.run):
            assert (outcome.status, outcome.stdout) == (0, trial.unbroken.stdout), outcome.stderr
        assert content(trial.out) == trial.expected
    trial.assert_recovers()


def test_two_runs_with_different_settings_leave_the_files_of_one(tmp_path, forks, sample):
    tiny_surveys(tmp_path)
    runs = [Run(tmp_path, (f"{DETECT[0]} --min-area {m2} --overwrite",)) for m2 in (10, 100)]
    for _ in range(sample(1, of=10)):
        assert [outcome.status for outcome in forks(*runs)] == [0, 0]
        result = cdtools.Result(tmp_path / "out" / "change.tif")
        assert len(result.changes) == result.summary["count"] == len(np.unique(load(result.path))) - 1
