"""`cdtools shell-init`"""

from typing import Annotated, Literal

import typer


def command(
    *, shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(help="The shell to write code for.")]
) -> None:
    """Print shell code that makes `cd register ...` run cdtools.

    Changing directory works as before. The code also completes cdtools' commands and options.

    \b
    Example:
      eval "$(cdtools shell-init bash)"
      cdtools shell-init fish | source
    """
    from cdtools.cli.shell import cd, outline

    print(cd.script(shell, outline.outline()), end="")
