"""Exceptions whose messages are shown to users and operators."""


class BadInputError(ValueError):
    """A user's file or value is invalid. Retrying will not help."""


class SetupError(RuntimeError):
    """A model or setting is unusable. The operator must fix it."""
