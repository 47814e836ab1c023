"""Borrows a remote device, and gives it back in time for others to have their turn.

A session is kept from trial to trial, since opening a GPU takes far longer than timing a kernel.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent import futures
from concurrent.futures import Future
from typing import NamedTuple

from workbench.engine import worker
from workbench.engine.relay.remote.session import Session
from workbench.errors import UnavailableError
from workbench.rpc import tracker
from workbench.rpc.address import Address
from workbench.targets.remote import Remote

TURN_SECONDS = 1.0  # While others wait; longer where a device is slow to open.
_TURN_OPENINGS = 3
_IDLE_SECONDS, _UNWANTED_SECONDS = 0.2, 5.0  # Unused while others wait, and while none does.
_CONNECT_SECONDS = 4.0
_LINGER_SECONDS = 60.0
_TICK, _RETRY = 0.1, 0.5


class Wait(NamedTuple):
    """Why there is no device yet."""

    reason: str
    busy: bool  # Others have it, and nothing is wrong.


class Lease:
    """`use` is for one thread. Another, of the lease's own, does the waiting and giving back."""

    def __init__(self, remote: Remote) -> None:
        self.opening_seconds = 0.0  # What the device takes to get ready in a new session.
        self._remote = remote
        self._address = Address.of(remote.address, "tracker" if remote.tracked else "server")
        self._busy = Wait(f"Waiting for a turn on {remote}", busy=True)
        self.wait = self._busy
        self._changed = threading.Condition()
        self._session: Session | None = None
        self._wanted: float | None = None  # How long the session that is asked for must last.
        self._in_use = self._contended = self._closed = False
        self._last_used: float | None = None
        self._connecting: list[Future[Session]] = []
        self._watch: tracker.Connection | None = None
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()
        worker.before_exit(self.close)

    def ready(self, seconds: float, patience: float) -> bool:
        """Whether a session with `seconds` left is in hand. If not, one is on its way."""
        with self._changed:
            if self._session and (self._session.seconds_left < seconds or self._turn_is_over()):
                self._give_back()
            if self._session is None:
                self._wanted = 2 * seconds
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._session, patience)
            return self._session is not None and self._session.seconds_left >= seconds

    @contextlib.contextmanager
    def use(self, seconds: float, patience: float) -> Iterator[Session | None]:
        with self._changed:
            session = self._session if self.ready(seconds, patience) else None
            self._in_use = session is not None
        try:
            yield session
        finally:
            if session:
                with self._changed:
                    self._in_use, self._last_used = False, time.monotonic()

    def give_back(self) -> None:
        with self._changed:
            self._give_back()

    def close(self) -> None:
        """TVM's Python server stops listening for good if a client leaves in mid-sentence."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._keeper.join(tracker.PATIENCE)
        self.give_back()
        for done in futures.wait(self._connecting, _LINGER_SECONDS).done:
            _discard(done)

    def _give_back(self) -> None:
        if self._session:
            self._session.close()
        self._session = None

    def _turn_is_over(self) -> bool:
        assert self._session is not None
        turn = max(TURN_SECONDS, _TURN_OPENINGS * self.opening_seconds)
        used = self._last_used is not None
        return self._contended and used and time.monotonic() - self._session.opened > turn

    def _keep(self) -> None:
        while not self._closed:
            if self._session:
                self._contended = self._others_wait()
                self._give_back_if_idle()
            elif self._wanted:
                self._borrow()
            with self._changed:
                self._changed.wait_for(
                    lambda: self._closed or (self._wanted and not self._session), _TICK
                )

    def _others_wait(self) -> bool:
        if not self._remote.tracked:
            return True  # A server does not tell.
        try:
            self._watch = self._watch or tracker.Connection(self._address)
            return any(q.waiting for q in self._watch.queues() if q.key == self._remote.key)
        except UnavailableError:
            if self._watch:
                self._watch.close()
            self._watch = None
            return False

    def _give_back_if_idle(self) -> None:
        with self._changed:
            if self._session and not self._in_use:
                short = max(_IDLE_SECONDS, self.opening_seconds)
                idle = time.monotonic() - (self._last_used or self._session.opened)
                if idle > (short if self._contended else _UNWANTED_SECONDS):
                    self._give_back()

    def _borrow(self) -> None:
        try:
            if self._remote.tracked:
                session = self._through_tracker()
            else:
                session = self._connect(self._address, self._remote.key, None)
        except UnavailableError as error:
            self.wait = Wait(str(error), busy=False)
            time.sleep(_RETRY)
            return
        with self._changed:
            self._session, self._wanted, self._last_used = session, None, None
            self.wait, self._contended = self._busy, False
            self._changed.notify_all()

    def _through_tracker(self) -> Session | None:
        with contextlib.closing(tracker.Connection(self._address)) as queue:
            queue.request(self._remote.key)
            while (grant := queue.granted(_RETRY)) is None:
                if self._closed:
                    return None
                self.wait = self._why_none_is_granted()
        return self._connect(*grant, _CONNECT_SECONDS)

    def _why_none_is_granted(self) -> Wait:
        """Asking anew also shows a tracker whose machine has gone without a word."""
        queues = [q for q in tracker.queues(self._address) if q.key == self._remote.key]
        if not any(queue.free or queue.busy for queue in queues):
            return Wait(f"No device is registered under {self._remote}.", busy=False)
        return self._busy

    def _connect(self, server: Address, key: str, patience: float | None) -> Session | None:
        """On a thread of its own, because TVM's call cannot be given a time limit."""
        opening: Future[Session] = Future()
        self._connecting = [one for one in self._connecting if not one.done()] + [opening]
        arguments = opening, server, key, self._wanted
        threading.Thread(target=_open, args=arguments, daemon=True).start()
        started = time.monotonic()
        while not futures.wait([opening], _TICK).done:
            waited = time.monotonic() - started
            if self._closed:
                return None
            if patience and waited > patience:
                opening.add_done_callback(_discard)
                raise UnavailableError(
                    f"The server at {server}, which the tracker offers, does not answer. It may "
                    "be off or behind a firewall; an SSH tunnel must forward its port too."
                )
            if patience is None and waited > _RETRY:
                self.wait = self._busy
        return opening.result()


def _open(opening: "Future[Session]", server: Address, key: str, seconds: float) -> None:
    try:
        opening.set_result(Session(server, key, seconds))
    except Exception as error:
        opening.set_exception(UnavailableError(str(error)))


def _discard(opening: "Future[Session]") -> None:
    if opening.exception() is None:
        opening.result().close()
