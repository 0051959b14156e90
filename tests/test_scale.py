"""Processes and a real Dask cluster on loopback give what one process gives."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from affine import Affine
from pytest import approx
from scenes import EXPECTED, TRANSFORM, load, run, save, street

import cdtools
from cdtools.survey import batch, processes
from cdtools.survey.batch import run_batch
from cdtools.survey.layer import Layer

# Each worker notes the items that it starts. The first to start a second one kills itself.
SABOTEUR = """
import os, signal
from distributed import WorkerPlugin

class Saboteur(WorkerPlugin):
    def transition(self, key, start, finish, **_):
        if finish == "executing" and key.startswith("perform"):
            with open("started", "a+") as file:
                print(os.getpid(), file=file, flush=True)
                file.seek(0)
                if file.read().split().count(str(os.getpid())) < 2:
                    return
            try:
                os.mkdir("killed")
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

async def dask_setup(worker):
    await worker.plugin_add(Saboteur(), name="saboteur")
"""


def dask(stack, folder, *arguments):
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", *map(str, arguments), *local]
    process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
    stack.callback(process.kill)
    return process


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """A scheduler's client, the workers so far, and how to start one. They do not start in the tests' folder."""
    distributed = pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "saboteur.py").write_text(SABOTEUR)
    options = ("--nthreads", 1, "--no-nanny", "--preload", "saboteur.py", "--local-directory", folder)
    with ExitStack() as stack:
        dask(stack, folder, "scheduler", "--port", 0, "--scheduler-file", "address.json")
        client = stack.enter_context(distributed.Client(scheduler_file=folder / "address.json", set_as_default=False))
        yield folder, client, [], lambda: dask(stack, folder, "worker", client.scheduler.address, *options)


@pytest.fixture
def cluster(running):
    """The address of two workers. By the end both must have had work, and one must have been killed."""
    folder, client, workers, start = running
    workers[:] = [worker for worker in workers if worker.poll() is None]
    workers += [start() for _ in range(2 - len(workers))]
    client.wait_for_workers(2, timeout=300)
    yield client.scheduler.address
    assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    assert set(map(int, (folder / "started").read_text().split())) == {worker.pid for worker in workers}
    (folder / "started").unlink(), (folder / "killed").rmdir()


def archive(folder):
    before, after = street()
    for number in range(4):
        before.save(folder / f"site{number}" / "2023")
        after.with_building(40, 30, 8 + number, 8).save(folder / f"site{number}" / "2025", off=(number / 2, 0))
    (folder / "site1/2025/dsm.tif").write_text("not a raster")


def assert_same(result, expected):
    result, expected = cdtools.Result(result), cdtools.Result(expected)
    assert np.array_equal(load(result.path), load(expected.path))
    assert result.changes == expected.changes and result.summary["warnings"] == expected.summary["warnings"]


def test_a_mosaic_on_a_cluster_that_loses_a_worker(tmp_path, monkeypatch, cluster):
    monkeypatch.chdir(tmp_path)
    for date, town in zip(("2023", "2025"), street(), strict=True):
        for col in (0, 160):  # the cut goes through the raised building, and so does a block's edge
            save(
                tmp_path / date / f"dsm_{col}.tif", town.dsm[:, col : col + 160], TRANSFORM @ Affine.translation(col, 0)
            )
    with cdtools.execution(block_cells=80):
        alone = cdtools.detect("2023", "2025", "alone")
    with cdtools.execution(block_cells=80, scheduler=cluster):
        shared = cdtools.detect("2023", "2025", "shared")
    assert_same(shared.path, alone.path)
    areas = sorted((change.kind, change.area_m2) for change in shared.changes)
    assert areas == [(kind, approx(area, rel=0.15)) for kind, (area, *_) in sorted(EXPECTED.items())]


def test_an_archive_in_processes_and_on_a_cluster_that_loses_a_worker(tmp_path, cluster):
    archive(tmp_path / "archive")
    good = [f"site{number}/2023_2025/change.tif" for number in (0, 2, 3)]
    ways = {"alone": (), "processes": ("--jobs", 2), "cluster": ("--scheduler", cluster)}
    said = []
    for way, flags in ways.items():
        done = run("update", "archive", "-o", way, "--settle", 0, "--model", "rules", *flags, cwd=tmp_path)
        assert (done.returncode, sorted(done.stdout.split())) == (1, [f"{way}/{path}" for path in good])
        said.append(sorted(done.stderr.replace(f"{way}/", "").splitlines()))
        for path in good:
            assert_same(tmp_path / way / path, tmp_path / "alone" / path)
    assert said[0] == said[1] == said[2] and "archive/site1/2025/dsm.tif is not a readable raster" in said[0][0]
    assert json.loads((tmp_path / "cluster/site3/2023_2025/summary.json").read_bytes())["count"] == 5


def test_a_process_that_dies_fails_only_its_own_job():
    outcomes = {}
    with cdtools.execution(jobs=2):
        # Those that are ignored by default do nothing.
        for number, result in run_batch([signal.SIGKILL, signal.SIGCHLD, signal.SIGWINCH, -1], signal.raise_signal):
            try:
                outcomes[number] = result()
            except (cdtools.CdtoolsError, OSError) as error:
                outcomes[number] = str(error)
    assert "ended with signal 9" in outcomes.pop(signal.SIGKILL) and "Invalid argument" in outcomes.pop(-1)
    assert outcomes == {signal.SIGCHLD: None, signal.SIGWINCH: None}


def test_a_long_batch_of_small_jobs_goes_to_processes_and_keeps_its_order(monkeypatch):
    monkeypatch.setattr(batch, "_SMALL_JOB_S", (-1, float("inf")))
    monkeypatch.setattr(batch, "thread_count", lambda: 2)
    lines = [f"sleep {0.5 * (number == 8)}; echo {number} $PPID" for number in range(22)]
    said = [result().split() for _, result in run_batch(lines, subprocess.getoutput)]
    assert [int(number) for number, _ in said] == list(range(22))
    assert [int(parent) == os.getpid() for _, parent in said] == [True] * 8 + [False] * 14
    with cdtools.execution(jobs=1):
        assert {result() for _, result in run_batch(["echo $PPID"] * 12, subprocess.getoutput)} == {str(os.getpid())}


def test_a_worker_says_which_file_it_cannot_see(tmp_path):
    layer = Layer((str(save(tmp_path / "dsm.tif", street()[0].dsm)),))
    grid = layer.grid
    os.remove(tmp_path / "dsm.tif")
    with processes.workers(layer.read, 1) as workers, pytest.raises(cdtools.InputError, match=r"cannot see .*dsm\.tif"):
        workers.result(workers.submit(grid))


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, surveys):
    pytest.importorskip("distributed")
    from dask import config

    with socket.socket() as closed, config.set({"distributed.comm.timeouts.connect": "200ms"}):
        closed.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*closed.getsockname())
        with cdtools.execution(scheduler=address), pytest.raises(cdtools.CdtoolsError, match=f"answers at {address}"):
            cdtools.predict(*surveys, tmp_path / "out")
    assert not (tmp_path / "out").exists()
