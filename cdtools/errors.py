"""The errors that cdtools raises on purpose. Each says what, where and what to do."""


class CdtoolsError(Exception):
    """A job cannot be done."""


class InputError(CdtoolsError):
    """An input is missing, damaged, ambiguous or of the wrong kind."""


class OutputError(CdtoolsError):
    """An output cannot be written, or must not be replaced."""


class RegistrationError(CdtoolsError):
    """Two surveys do not show the same place."""


class UsageError(CdtoolsError):
    """The arguments make no sense, whatever the files hold."""


def require_known_format(name: object, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(f"{name} is in format {found}, and this release reads up to {newest}. Upgrade cdtools.")
