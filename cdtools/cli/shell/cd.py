"""The `cd` function through which `cd register ...` reaches cdtools. It never takes a directory change away.

A lone name is a directory change unless there is no such folder, its command reads standard input, and that is a
pipe. Even then no input is a failure, so `cd report && rm *` cannot go on in the wrong folder.
"""

from cdtools.cli.pipe import NEEDS_INPUT
from cdtools.cli.shell import completions
from cdtools.cli.shell.outline import Command

_FUNCTION = """\
function cd {{
    case $#:${{1-}} in
    1:{piped})
        if [ -p /dev/stdin ] && [ ! -e "$1" ] && ! (builtin cd -- "$1") >/dev/null 2>&1; then
            {needs}=1 command cdtools "$1"
            return
        fi ;;
    1:*) ;;
    *:{names})
        # In zsh, `cd OLD NEW` edits the current path.
        if [ $# -gt 2 ] || [ -z "${{ZSH_VERSION-}}" ] || ! (builtin cd -q -- "$@") >/dev/null 2>&1; then
            command cdtools "$@"
            return
        fi ;;
    esac
    _cdtools_cd "$@"
}}
"""
# An earlier `cd` function, such as a version manager's, is kept and called.
_KEEP = """\
if ! typeset -f _cdtools_cd >/dev/null; then
    if typeset -f cd >/dev/null; then
        eval "_cdtools_$(typeset -f cd)"
    else
        function _cdtools_cd { builtin cd "$@"; }
    fi
fi
"""
_FISH = """\
functions -q _cdtools_cd; or functions --copy cd _cdtools_cd
function cd --description 'Change directory, or run a cdtools command'
    if test (count $argv) -gt 1; and contains -- $argv[1] {names}
        command cdtools $argv
    else if contains -- "$argv" {piped}; and not path is -- $argv $CDPATH/$argv; and command test -p /dev/stdin
        {needs}=1 command cdtools $argv
    else
        _cdtools_cd $argv
    end
end
"""


def script(shell: str, root: Command) -> str:
    """The function, and the completion of `cdtools`. That of `cd` is left as it is."""
    names = [command.words[0] for command in root.children]
    piped = [command.words[0] for command in root.children if command.reads_input]
    if shell == "fish":
        return _FISH.format(names=" ".join(names), piped=" ".join(piped), needs=NEEDS_INPUT) + completions.fish(root)
    function = _KEEP + _FUNCTION.format(names="|*:".join(names), piped="|1:".join(piped), needs=NEEDS_INPUT)
    if shell == "bash":
        return function + completions.bash(root)
    completer = f"_cdtools() {{\n{completions.zsh(root).partition(chr(10))[2]}}}\n"
    return f"{function}{completer}if (( $+functions[compdef] )); then compdef _cdtools cdtools; fi\n"
