"""`shell-init`, the completions and the man pages, in real shells."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from scenes import street

from cdtools.cli.shell.__main__ import files
from cdtools.cli.shell.outline import outline

ROOT = Path(__file__).parents[1]
INIT = {
    "bash": 'eval "$(cdtools shell-init bash)"',
    "zsh": 'eval "$(cdtools shell-init zsh)"',
    "fish": "cdtools shell-init fish | source",
}


@pytest.fixture(params=INIT)
def shell(request):
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


def run_in(shell, folder, *lines):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(folder), "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [shell, "-c", "\n".join(lines)], cwd=folder, env=environment, input="", capture_output=True, text=True
    )
    return done.stdout.splitlines()


def test_cd_runs_a_pipe_of_stages(shell, tmp_path):
    before, after = (town.save(tmp_path / name) for town, name in zip(street(), "ab", strict=True))
    printed = run_in(shell, tmp_path, INIT[shell], f"cd register {before} {after} -o out | cd dndsm")
    assert printed == ["out/dndsm.tif"]
    assert (tmp_path / "out/dndsm.tif").exists()


def test_cd_still_changes_directory_and_never_goes_on_in_the_wrong_one(shell, tmp_path):
    for name in ("train", "dndsm", "far/refine"):
        (tmp_path / name).mkdir(parents=True)
    where = 'basename "$PWD"'
    search = "set CDPATH . $HOME/far" if shell == "fish" else "CDPATH=.:$HOME/far"
    printed = run_in(
        shell,
        tmp_path,
        *[INIT[shell]] * 2,
        *(f"{step} >/dev/null; {where}" for step in ("cd train", "cd ../far", "cd -", "cd", "cd dndsm", "cd ..")),
        *(f"cd {name} && echo wrong folder" for name in ("report", "demo", "bench", "nowhere")),  # input is empty
        f"{search}; cd refine >/dev/null; {where}",
    )
    assert printed == ["train", "far", "train", tmp_path.name, "dndsm", tmp_path.name, "refine"]


@pytest.mark.parametrize("shell", ["bash", "zsh"], indirect=True)
def test_an_earlier_cd_function_is_still_called(shell, tmp_path):
    assert run_in(shell, tmp_path, 'cd() { echo "mine $1"; }', INIT[shell], "cd /") == ["mine /"]


@pytest.mark.parametrize("shell", ["zsh"], indirect=True)
def test_zsh_keeps_its_two_word_cd(shell, tmp_path):
    for name in ("roofs/a", "walls/a"):
        (tmp_path / name).mkdir(parents=True)
    assert run_in(shell, tmp_path, INIT[shell], "cd roofs/a; cd roofs walls >/dev/null; pwd") == [f"{tmp_path}/walls/a"]


def completed(shell, folder, line):
    if shell == "fish":
        return [row.split("\t")[0] for row in run_in(shell, folder, INIT[shell], f"complete -C '{line}'")]
    if shell == "bash":
        ask = f"COMP_WORDS=({line}); COMP_CWORD={line.count(' ')}; _cdtools; printf '%s\\n' ${{COMPREPLY[@]}}"
        return run_in(shell, folder, INIT[shell], ask)
    (folder / ".zshrc").write_text(f"autoload compinit; compinit -uD; {INIT[shell]}\n")
    typed = f"zmodload zsh/zpty; zpty z zsh -i; zpty -n -w z $'{line}\\t\\C-aprint -l >typed \\nexit\\n'; zpty -r z"
    run_in(shell, folder, typed)
    return (folder / "typed").read_text().split()[-1:]


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("cdtools bench rob", "robustness"),
        ("cdtools detect --device cu", "cuda"),
        ("cdtools detect --max-s", "--max-shift"),
    ],
)
def test_completion_knows_commands_options_and_choices(shell, tmp_path, line, word):
    assert completed(shell, tmp_path, line) == [word]


@pytest.mark.parametrize("shell", ["zsh", "fish"], indirect=True)
def test_cd_still_completes_directories(shell, tmp_path):
    (tmp_path / "registry").mkdir()
    assert [word.rstrip("/") for word in completed(shell, tmp_path, "cd regis")] == ["registry"]


def test_the_generated_files_are_current():
    """If not, run `python -m cdtools.cli.shell`."""
    kept = {
        str(path.relative_to(ROOT)): path.read_text()
        for name in ("man", "completions")
        for path in (ROOT / name).iterdir()
    }
    assert kept == files()


def test_every_command_has_an_example():
    assert [command.words for command in outline().family()[1:] if "Example:\n" not in command.help] == []


@pytest.mark.skipif(not shutil.which("man"), reason="man is not installed")
def test_a_man_page_renders():
    done = subprocess.run(["man", "--warnings", "-l", ROOT / "man/cdtools-register.1"], capture_output=True, text=True)
    assert done.stderr == ""
    assert "--max-shift METRES" in done.stdout
    assert "cdtools register surveys/2023" in done.stdout
