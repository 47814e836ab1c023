"""The `tvm-workbench` command."""

import os
import sys
from collections.abc import Sequence

from workbench.cli import arguments, op_flags
from workbench.errors import EngineError, InputError, InvalidConfigError, WorkbenchError

_POSITIONAL = {"op": "OP", "model": "FILE"}
_NAMED_BY_THEIR_MESSAGE = ("function", "forms", "path")  # None of them is a flag.


def main(argv: Sequence[str] | None = None) -> int:
    """Exits 2 for bad input or a missing part, and 1 for a job that ran and did not succeed."""
    try:
        options = arguments.parse(sys.argv[1:] if argv is None else argv)
        status: int = options.command(options)
        sys.stdout.flush()
        return status
    except InputError as error:
        if error.field in _NAMED_BY_THEIR_MESSAGE:
            return _fail(error.problem, 2)
        flag = _POSITIONAL.get(error.field, op_flags.flag(error.field))
        fix = f"\nTry: {op_flags.spelled(error.fix)}" if error.fix else ""
        return _fail(f"{flag}: {error.problem.replace('overwrite=True', '--overwrite')}{fix}", 2)
    except InvalidConfigError as error:
        return _fail(f"this config cannot run: {error}", 1)
    except WorkbenchError as error:
        return _fail(str(error), 1 if isinstance(error, EngineError) else 2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130


def _fail(message: str, status: int) -> int:
    print(f"tvm-workbench: error: {message}", file=sys.stderr)
    return status
