"""`python -m cdtools.cli.shell`, in the repository, writes `completions/` and `man/` afresh."""

from pathlib import Path

from cdtools.cli.shell import completions, manuals
from cdtools.cli.shell.outline import outline


def files() -> dict[str, str]:
    root = outline()
    scripts = {f"completions/{name}": getattr(completions, shell)(root) for shell, name in completions.FILES.items()}
    return scripts | {f"man/{manuals.name(command)}.1": manuals.page(command) for command in root.family()}


if __name__ == "__main__":
    for name, text in files().items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
