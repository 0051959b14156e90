"""The commands and their options as plain data."""

import inspect
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from typer.models import OptionInfo

from cdtools.cli import application


@dataclass(frozen=True)
class Parameter:
    flags: tuple[str, ...]  # none for an argument
    value: str  # how the help names its value; empty for a switch
    choices: tuple[str, ...]
    help: str
    default: str

    @property
    def takes_a_path(self) -> bool:
        return self.value in ("PATH", "FILE", "MASK", "MODEL", "DATA", "SOURCE")


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]  # after `cdtools`
    help: str
    arguments: tuple[Parameter, ...]
    options: tuple[Parameter, ...]
    children: tuple["Command", ...] = ()

    @property
    def summary(self) -> str:
        return self.help.splitlines()[0]

    @property
    def reads_input(self) -> bool:
        return any("standard input" in argument.help for argument in self.arguments)

    def family(self) -> list["Command"]:
        """Itself, and then every command under it."""
        return [self, *(each for child in self.children for each in child.family())]


def outline() -> Command:
    return _group(application(), ())


def _group(group: typer.Typer, words: tuple[str, ...]) -> Command:
    children = [_command(each.callback, (*words, str(each.name))) for each in group.registered_commands]
    children += [
        _group(each.typer_instance, (*words, str(each.name))) for each in group.registered_groups if each.typer_instance
    ]
    assert group.registered_callback
    return replace(_command(group.registered_callback.callback, words), children=tuple(children))


def _command(function: Any, words: tuple[str, ...]) -> Command:
    declared = inspect.signature(function).parameters.values()
    parameters = [_parameter(each) for each in declared if get_origin(each.annotation) is Annotated]
    parameters.append(Parameter(("-h", "--help"), "", (), "Show the help.", ""))
    return Command(
        words,
        inspect.cleandoc(function.__doc__),
        tuple(each for each in parameters if not each.flags),
        tuple(each for each in parameters if each.flags),
    )


def _parameter(parameter: inspect.Parameter) -> Parameter:
    type_, info = get_args(parameter.annotation)
    choices = next((get_args(each) for each in (type_, *get_args(type_)) if get_origin(each) is Literal), ())
    flags: tuple[str, ...] = ()
    if isinstance(info, OptionInfo):
        # Inside Annotated, typer takes the first flag in the place of the default.
        named = [text for text in (info.default, *(info.param_decls or ())) if isinstance(text, str)]
        flags = tuple(flag for text in named for flag in text.split("/")) or (f"--{parameter.name.replace('_', '-')}",)
    plain = type_ is bool or parameter.default in (None, (), parameter.empty)
    value = "" if type_ is bool else info.metavar or "|".join(choices) or parameter.name.upper()
    return Parameter(flags, value, choices, info.help or "", "" if plain else str(parameter.default))
