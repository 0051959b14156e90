"""A man page for each command."""

from cdtools.cli.shell.outline import Command, Parameter
from cdtools.version import VERSION

_EXIT_STATUS = {"0": "All done.", "1": "A job failed. The others still ran.", "2": "Wrong usage."}


def name(command: Command) -> str:
    return "-".join(("cdtools", *command.words))


def page(command: Command) -> str:
    description, _, example = command.help.partition("\b\nExample:\n")
    usage = ["[OPTIONS]", *(each.value for each in command.arguments), *["[COMMAND]"] * bool(command.children)]
    see_also = [*map(name, command.children), *["cdtools"] * bool(command.words)]
    sections = {
        "NAME": [_text(f"{name(command)} - {command.summary}")],
        "SYNOPSIS": [f".B {_text(' '.join(('cdtools', *command.words)))}", _text(" ".join(usage))],
        "DESCRIPTION": [_text(line) or ".PP" for line in description.strip().splitlines()],
        "COMMANDS": [line for child in command.children for line in _entry(child.words[-1], child.summary)],
        "ARGUMENTS": [line for each in command.arguments for line in _parameter(each)],
        "OPTIONS": [line for each in command.options for line in _parameter(each)],
        "EXAMPLES": [".nf", *(_text(line.strip()) for line in example.splitlines()), ".fi"] if example else [],
        "EXIT STATUS": [line for code, meaning in _EXIT_STATUS.items() for line in _entry(code, meaning)],
        "SEE ALSO": [",\n".join(f".BR {_text(other)} (1)" for other in see_also)],
    }
    lines = [f'.TH {name(command).upper()} 1 "" "cdtools {VERSION}" "cdtools manual"', ".nh", ".ad l"]
    lines += [line for title, body in sections.items() if body for line in (f".SH {title}", *body)]
    return "\n".join([*lines, ""])


def _parameter(parameter: Parameter) -> list[str]:
    default = f" Default: {parameter.default}." * bool(parameter.default)
    return _entry(f"{', '.join(parameter.flags)} {parameter.value}".strip(), parameter.help + default)


def _entry(term: str, meaning: str) -> list[str]:
    return [".TP", rf"\fB{_text(term)}\fR", _text(meaning)]


def _text(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("`", "")
    return r"\&" * text.startswith(".") + text
