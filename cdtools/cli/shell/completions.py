"""Completion scripts. They list everything themselves, so pressing Tab never starts Python."""

import shlex

from cdtools.cli.shell.outline import Command, Parameter

FILES = {"bash": "cdtools.bash", "zsh": "_cdtools", "fish": "cdtools.fish"}


def bash(root: Command) -> str:
    values = {each.flags: each for command in root.family() for each in command.options if each.value}
    previous = [
        f'        {"|".join(flags)}) COMPREPLY=($(compgen -W "{" ".join(each.choices)}" -- "$word")); return ;;'
        for flags, each in values.items()
        if each.choices
    ]
    previous.append(f"        {'|'.join(flag for flags in values for flag in flags)}) return ;;")
    commands = [
        f'        "{_typed(command)}"*) flags="{" ".join(flag for each in command.options for flag in each.flags)}"'
        f' words="{" ".join(_next_words(command))}" ;;'
        for command in reversed(root.family())
    ]
    return "\n".join(
        [
            "_cdtools() {",
            "    local word=${COMP_WORDS[COMP_CWORD]} flags words",
            "    COMPREPLY=()",
            "    case ${COMP_WORDS[COMP_CWORD - 1]} in",
            *previous,
            "    esac",
            '    case "${COMP_WORDS[*]:1:COMP_CWORD-1} " in',
            *commands,
            "    esac",
            "    [[ $word == -* ]] && words=$flags",
            '    COMPREPLY=($(compgen -W "$words" -- "$word"))',
            "}",
            "complete -o default -F _cdtools cdtools\n",
        ]
    )


def zsh(root: Command) -> str:
    """The body of a completion function, as a file in `fpath` holds it."""
    return "\n".join(["#compdef cdtools", *_zsh_lines(root, ""), ""])


def fish(root: Command) -> str:
    lines = []
    for command in root.family():
        here = [f"__fish_seen_subcommand_from {word}" for word in command.words]
        if command.children:
            here.append(f"not __fish_seen_subcommand_from {' '.join(child.words[-1] for child in command.children)}")
        start = f"complete -c cdtools -n {shlex.quote('; and '.join(here))}"
        lines += [f"{start} -f -a {child.words[-1]} -d {shlex.quote(child.summary)}" for child in command.children]
        lines += [f"{start} -f -a '{' '.join(each.choices)}'" for each in command.arguments if each.choices]
        for option in command.options:
            flags = " ".join(f"-l {flag[2:]}" if flag[1] == "-" else f"-s {flag[1]}" for flag in option.flags)
            value = " -r" if option.takes_a_path else " -x" * bool(option.value)
            value += f" -a '{' '.join(option.choices)}'" * bool(option.choices)
            lines.append(f"{start} {flags}{value} -d {shlex.quote(option.help)}")
    return "\n".join([*lines, ""])


def _typed(command: Command) -> str:
    return "".join(f"{word} " for word in command.words)


def _next_words(command: Command) -> list[str]:
    return [child.words[-1] for child in command.children] + [one for each in command.arguments for one in each.choices]


def _zsh_lines(command: Command, indent: str) -> list[str]:
    specs = [
        f"*{flag}[{option.help.replace('[', '(').replace(']', ')')}]{_zsh_value(option)}"
        for option in command.options
        for flag in option.flags
    ]
    words = " ".join(_next_words(command))
    specs.append(f"1: :({words})" if words else "*:file:_files")
    lines = [f"{indent}_arguments \\", *(f"{indent}    {shlex.quote(spec)} \\" for spec in specs)]
    lines[-1] = lines[-1].removesuffix(" \\")
    if not command.children:
        return lines
    branches = [
        line
        for child in command.children
        for line in (
            f"{indent}{child.words[-1]})",
            f"{indent}    shift words; (( CURRENT-- ))",
            *_zsh_lines(child, indent + "    "),
            f"{indent}    return ;;",
        )
    ]
    return [f"{indent}(( CURRENT > 2 )) && case $words[2] in", *branches, f"{indent}esac", *lines]


def _zsh_value(option: Parameter) -> str:
    action = f"({' '.join(option.choices)})" if option.choices else "_files" if option.takes_a_path else " "
    return f":{option.value.replace(':', '')}:{action}" if option.value else ""
