import errno
import ipaddress
import re
import socket
from typing import NamedTuple

from workbench import wording
from workbench.errors import InputError, UnavailableError

TRACKER_PORT, SERVER_PORT = 9190, 9090  # TVM's own defaults.

_WRITTEN = re.compile(
    r"(?:[a-z]+://)?(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[\w.-]{1,253}))(?::(?P<port>\d{1,5}))?/?",
    re.IGNORECASE | re.ASCII,
)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def of(cls, given: object, field: str = "tracker") -> "Address":
        """From "HOST:PORT", "HOST", or a pair. `field` is "tracker" or "server"."""
        usual = TRACKER_PORT if field == "tracker" else SERVER_PORT
        if isinstance(given, tuple | list) and len(given) == 2:
            given = str(cls(str(given[0]), given[1]))
        match = _WRITTEN.fullmatch(given.strip()) if isinstance(given, str) else None
        if not match or not 0 < (port := int(match["port"] or usual)) < 2**16:
            problem = f"needs HOST:PORT, such as 127.0.0.1:{usual}, not {wording.quoted(given)}"
            raise InputError(field, problem)
        host = match["six"] or match["name"]
        if host.isdigit():
            raise InputError(field, f"needs HOST:PORT; for this machine, 127.0.0.1:{host}")
        # TVM's tutorials connect to 0.0.0.0, and mean this machine.
        return cls("127.0.0.1" if host == "0.0.0.0" else host, port)

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def connect(self, what: str, command: str, patience: float) -> socket.socket:
        """To a "tracker" or a "server", which that `command` of ours starts."""
        try:
            return socket.create_connection(self, patience)
        except (OSError, UnicodeError) as error:
            raise UnavailableError(
                f"Cannot reach the {what} at {self}: {why_unreachable(error)}. Check the address "
                f"and any SSH tunnel; `tvm-workbench {command}` starts one."
            ) from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def why_unreachable(error: OSError | UnicodeError) -> str:
    """Completes "Cannot reach the tracker at …:"."""
    if isinstance(error, socket.gaierror | UnicodeError):
        return "no machine has that name"
    if isinstance(error, TimeoutError):
        return "it does not answer, so it may be off or behind a firewall"
    if error.errno == errno.ECONNREFUSED:
        return "nothing listens on that port"
    return (error.strerror or str(error)).lower()
