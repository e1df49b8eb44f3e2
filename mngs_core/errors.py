"""Errors that a user can act on. Each message is one line that names the cause."""


class MngsError(Exception):
    """The work could not be done; trying again unchanged will not help."""


class UsageError(MngsError, ValueError):
    """A setting or an argument is impossible."""


class UnknownIdError(MngsError):
    """An id matches no indexed image, or several."""


class TransientError(MngsError):
    """Storage, a source or a cluster failed for the moment; retry the work."""


class CorruptionError(MngsError):
    """A stored object is missing, or differs from its checksum."""


class ConflictError(MngsError):
    """Another writer published the version that this run was preparing."""


class ImageError(MngsError):
    """These bytes cannot be decoded as an image."""


class MissingExtraError(MngsError):
    """An optional dependency is needed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(purpose, extra)
        self.purpose, self.extra = purpose, extra

    def __str__(self) -> str:
        return (
            f"{self.purpose} needs the '{self.extra}' extra: "
            f"run pip install '.[{self.extra}]' in the mngs checkout"
        )
