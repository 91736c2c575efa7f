"""Errors that are the user's to mend. Each message names the cause and the remedy."""


class LineageError(Exception):
    """The root of every error raised on purpose. The command line prints it and exits with 2."""


class ConfigError(LineageError, ValueError):
    """A setting or an option is wrong."""


class InputError(LineageError):
    """A log or a catalog export cannot be read as it stands."""


class SetupError(LineageError):
    """This machine lacks something that mining needs."""


class StoreError(LineageError):
    """The store is missing, busy, or cannot serve the version asked for."""


class UnknownNameError(LineageError):
    """A name matches no asset or column, or more than one."""
