"""Tells the user about a wait or a substitution: on standard error, or in the panel that asked."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


_listener: ContextVar[Callable[[str], None]] = ContextVar("listener", default=_to_stderr)


def notify(text: str) -> None:
    _listener.get()(text)


@contextmanager
def sent_to(listener: Callable[[str], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def muted() -> AbstractContextManager[None]:
    return sent_to(lambda text: None)
