"""The errors that the workbench raises on purpose. Each message names its cause."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.ops import Op


class WorkbenchError(Exception):
    """The base of every error below."""


class InputError(WorkbenchError, ValueError):
    """A value that the user gave cannot be used. `field` says which one.

    `fix` is the op that they may have meant, where there is one.
    """

    def __init__(self, field: str, problem: str, fix: "Op | None" = None) -> None:
        super().__init__(field, problem)
        self.fix = fix
        self.field = field
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


class CodeError(InputError):
    """A mistake in the user's own function. The message has their line."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows in place of the workbench's stack."""
        return [f"CodeError: {self.problem if self.field == 'function' else self}"]


class InvalidConfigError(WorkbenchError):
    """A config cannot become a kernel that runs on its target."""


class UnavailableError(WorkbenchError):
    """This machine lacks something that the job needs."""


class EngineError(WorkbenchError):
    """TVM failed, or the process that held it died."""


class StorageError(WorkbenchError):
    """A run folder cannot be read or written."""


class DamageError(ValueError):
    """What is wrong with something stored, in a user's words. Its reader adds which file it is."""
