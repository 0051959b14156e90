"""The command line, as processes."""

import os
import pty
import shlex
import signal
import subprocess
import sys

import pytest
from affine import Affine
from scenes import COMMAND, EXPECTED, TRANSFORM, Town, load, rows, run, save, street

import cdtools
from cdtools.cli.pipe import MAX_LINE_BYTES
from cdtools.cli.places import placed_in

PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


def test_the_six_stages_run_as_one_pipe(tmp_path, surveys):
    stages = ["register 2023 2025 -o out/", "dndsm", "ndvi-mask -0", "refine", "predict", "vectorize"]
    pipe = " | ".join(f"{shlex.join(COMMAND)} {stage} -q" for stage in stages)
    done = subprocess.run(["bash", "-o", "pipefail", "-c", pipe], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "out/changes.gpkg\n", "")
    assert sorted(change.kind for change in cdtools.Result(tmp_path / "out" / "change.tif").changes) == sorted(EXPECTED)


def test_a_batch_gets_a_folder_a_pair_and_survives_bad_lines(tmp_path):
    for site in ("-north", "côte [1] <b>"):
        for date, town in zip(("2023", "2025"), street(), strict=True):
            town.save(tmp_path / site / date)
    lines = "\ufeff-north/2023\t-north/2025\r\n\r\ngone/2023\tgone/2025\nlonely\ncôte [1] <b>/2023\tcôte [1] <b>/2025"
    done = run("dndsm", "-o", "out", stdin=lines, cwd=tmp_path)
    assert done.stdout.splitlines() == ["out/-north_2023_2025/dndsm.tif", "out/côte [1] <b>_2023_2025/dndsm.tif"]
    assert done.returncode == 1
    assert [("gone/2023" in line, "lonely" in line) for line in done.stderr.splitlines()] == [
        (True, False),
        (False, True),
    ]
    masks = run("ndvi-mask", "-q", "-o", "masks", stdin=done.stdout, cwd=tmp_path)
    assert len(set(masks.stdout.splitlines())) == 2


@pytest.mark.parametrize("jobs", "12")
def test_each_path_is_printed_as_its_job_ends_and_a_closed_pipe_is_quiet(tmp_path, surveys, jobs):
    with subprocess.Popen([*COMMAND, "dndsm", "-o", "out", "-j", jobs], cwd=tmp_path, bufsize=0, **PIPES) as process:
        process.stdin.write(b"2023\t2025\n")
        assert process.stdout.readline().endswith(b"_2023_2025/dndsm.tif\n")
        process.stdout.close()
        process.stdin.write(b"2025\t2023\n")
        process.stdin.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.parametrize(
    ("after", "message"),
    [("gone", "gone does not exist"), ("ortho.tif", "ortho.tif is an orthophoto"), ("far.tif", "412 km apart")],
)
def test_a_failure_is_one_message_and_no_output(tmp_path, surveys, after, message):
    town = street()[1]
    save(tmp_path / "ortho.tif", town.image)
    save(tmp_path / "far.tif", town.dsm, Affine.translation(0, 412_120) @ TRANSFORM)
    done = run("detect", "2023", after, "-o", "out", cwd=tmp_path)
    [line] = done.stderr.splitlines()
    assert line.startswith("cdtools detect: ") and message in line
    assert (done.returncode, done.stdout, (tmp_path / "out").exists()) == (1, "", False)


@pytest.mark.parametrize(
    "arguments", ["detect 2023 -o out", "detect 2023 2025", "dndsm 2023 2025 -o a.gpkg", "refine --nope"]
)
def test_wrong_usage_is_status_2(tmp_path, surveys, arguments):
    done = run(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")


def test_a_terminal_on_standard_input_gets_the_usage():
    ours, theirs = pty.openpty()
    done = subprocess.run([*COMMAND, "dndsm"], stdin=theirs, capture_output=True, text=True)
    os.close(ours), os.close(theirs)
    assert done.returncode == 2 and done.stderr.startswith("Usage: cdtools dndsm")


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "rasterio", "torch", "rich", "cv2"}


def test_the_demo_scores_itself_and_info_describes_what_it_left(tmp_path):
    done = run("demo", "-o", "demo", cwd=tmp_path)
    assert done.returncode == 0 and "simulated" in done.stdout and "object F1" in done.stdout
    survey, result, polygons, model = rows(
        run("info", "demo/town/after", "demo/change.tif", "demo/changes.gpkg", "height", cwd=tmp_path).stdout
    )
    assert (survey["dsm"]["cell_size_m"], survey["ortho"]["bands"][-1]) == (0.5, "nir")
    assert result["lineage"]["stage"] == "detect" and "town/before/dsm.tif" in result["lineage"]["sources"]
    assert polygons["count"] > 5 and model["config"]["arch"] == "dddmnet"
    scored = run("eval", "demo", "--truth", "demo/town", "--fail-under", "0.75", "--metric", "object_f1", cwd=tmp_path)
    assert (scored.returncode, rows(scored.stdout)[-1]["count"]) == (0, 1)
    assert (
        run("eval", "--truth", "demo/town", "--fail-under", "1", stdin="demo/change.tif", cwd=tmp_path).returncode == 1
    )


def test_jobs_with_like_names_do_not_replace_each_other(tmp_path):
    before, after = street()
    for root in "xy":
        before.save(tmp_path / root / "site" / "2023"), after.save(tmp_path / root / "site" / "2025")
    first, second, again = (
        run("dndsm", "-o", "out", stdin=f"{r}/site/2023\t{r}/site/2025", cwd=tmp_path).stdout for r in "xyx"
    )
    assert first == again == "out/site_2023_2025/dndsm.tif\n" and second.startswith("out/site_2023_2025-")
    for name in ("north", "south"):
        cdtools.dndsm(tmp_path / "x/site/2023", tmp_path / "x/site/2025", tmp_path / f"{name}.tif")
    assert run("ndvi-mask", "north.tif", "south.tif", cwd=tmp_path).stdout == "candidates.tif\nsouth/candidates.tif\n"


def test_pairs_that_share_one_survey_do_not_share_a_folder(tmp_path):
    def place(after):
        [(_, folder)] = placed_in(iter([(str(tmp_path / "2023"), str(tmp_path / after))]), str(tmp_path / "out"))
        return folder

    before, after = street()
    (tmp_path / "2023").mkdir()
    (tmp_path / "2023" / "tiles").symlink_to(before.save(tmp_path / "store"))
    save(tmp_path / "2025.tif", after.dsm), save(tmp_path / "2025.tiff", before.dsm)
    first = place("2025.tif")
    cdtools.dndsm(tmp_path / "2023", tmp_path / "2025.tif", first)
    assert place("2025.tif") == first and place("2025.tiff").startswith(first.rstrip("/") + "-")


def test_of_100_jobs_with_3_bad_97_finish_and_the_3_are_named(tmp_path):
    lawn = Town.lawn(16, 16)
    save(tmp_path / "before.tif", lawn.dsm)
    for number in range(100):
        save(tmp_path / f"{number}.tif", lawn.lifted(number / 100).dsm)
    (tmp_path / "13.tif").unlink()
    (tmp_path / "50.tif").write_text("not a raster")
    os.truncate(tmp_path / "99.tif", 2000)
    lines = "".join(f"before.tif\t{number}.tif\n" for number in range(100))
    done = run("dndsm", "-o", "out", stdin=lines, cwd=tmp_path)
    rises = sorted(round(100 * float(load(tmp_path / path).mean())) for path in done.stdout.splitlines())
    assert rises == [number for number in range(100) if number not in (13, 50, 99)]
    assert sorted(line.split()[2] for line in done.stderr.splitlines()) == ["13.tif", "50.tif", "99.tif"]
    assert done.returncode == 1 and len(os.listdir(tmp_path / "out")) == 97


@pytest.mark.parametrize("jobs", "12")
def test_ctrl_c_ends_a_batch_with_no_traceback_and_nothing_partial(tmp_path, surveys, jobs):
    command = [*COMMAND, "dndsm", "-o", "out", "-j", jobs]
    with subprocess.Popen(command, cwd=tmp_path, bufsize=0, process_group=0, **PIPES) as process:
        process.stdin.write(b"2023\t2025\n2025\t2023\n2023\t2023\n2025\t2025\n")
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert process.stderr.read() == b""  # which ends only when the workers have gone too
    assert process.returncode == 130 and not list(tmp_path.glob("out/*/.cdtools-partial-*"))


def test_awkward_names_on_standard_input_work_and_stay_text(tmp_path):
    names = ["a b", "v1.2", "Zürich", "[x]*", "-o", "<script>", "=cmd|'x'", " edge "]
    lawn = Town.lawn(16, 16)
    for name in ("before", *names):
        lawn.save(tmp_path / name)
    lines = "\ufeff" + "".join(f"before\t{name}\r\n \r\n" for name in names) + "before\t\nbefore\tgone\x1b[2J\n"
    done = run("dndsm", "-o", "-out", stdin=lines, cwd=tmp_path)
    folders = [f"./-out/{tmp_path.name}_before_{name}" for name in names]
    assert done.stdout.splitlines() == [f"{folder}/dndsm.tif" for folder in folders]
    shape, gone = done.stderr.splitlines()
    assert "with a tab between the two" in shape and r"gone\x1b[2J does not exist" in gone


@pytest.mark.parametrize(
    ("rest", "message"),
    [(b"x" * (MAX_LINE_BYTES + 1), b"over the limit of 65536 bytes"), ("a\tb\n".encode("utf-16"), b"UTF-16")],
    ids=["long", "utf-16"],
)
def test_input_that_is_not_paths_is_refused_without_waiting_for_its_end(tmp_path, surveys, rest, message):
    with subprocess.Popen([*COMMAND, "dndsm", "-o", "out"], cwd=tmp_path, bufsize=0, **PIPES) as process:
        process.stdin.write(b"2023\t2025\n")
        assert process.stdout.readline().endswith(b"dndsm.tif\n")
        process.stdin.write(rest)
        [line] = process.stderr.readlines()
    assert process.returncode == 1 and message in line
