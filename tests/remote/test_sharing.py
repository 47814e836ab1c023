"""What another account on the machine gets from `serve` and `tracker`."""

import grp
import os
import pwd
import socket
import struct

import fleet
import pytest
from support import PATIENCE, python, until
from tvm import rpc

from workbench import cli
from workbench.engine.relay.serving import accounts, endpoints
from workbench.errors import InputError
from workbench.rpc.address import Address

GUEST, STRANGER = 54321, 54322
KEY = b"client:"
TRACKER_MAGIC, SERVER_MAGIC = struct.pack("<i", 0x2F271), struct.pack("<i", 0xFF271)
SERVER_GREETING = SERVER_MAGIC + struct.pack("<i", len(KEY)) + KEY

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another's process")


def answer_to(user, service, greeting):
    """The start of what the service says to a process of that account."""
    out, _ = python(
        f"""
        import contextlib, os, socket
        os.setuid({user})
        with socket.socket() as line, contextlib.suppress(ConnectionResetError, BrokenPipeError):
            line.settimeout({PATIENCE})
            line.connect((b"{fleet.HOST}", {service.port}))
            line.sendall({greeting!r})
            print(line.recv(4).hex())
        """
    )
    return bytes.fromhex(out)


@as_root
def test_by_default_another_account_gets_nothing_and_the_owner_s_stock_client_works():
    with fleet.together(fleet.tracker(), fleet.server()) as (tracker, server):
        for _ in range(2):
            assert answer_to(STRANGER, tracker, TRACKER_MAGIC) == b""
            assert answer_to(STRANGER, server, SERVER_GREETING) == b""
        assert server.output.count(f"Turned away the account {STRANGER}. --share") == 1
        assert rpc.connect_tracker(fleet.HOST, tracker.port).summary()["server_info"] == []
        session = rpc.connect(fleet.HOST, server.port)
        session.upload(bytearray(b"mine"), "note")
        assert session.download("note") == b"mine"


@as_root
def test_sharing_admits_those_who_are_named():
    flags = ["--share", GUEST]
    with fleet.together(fleet.tracker(flags), fleet.server(flags=flags)) as (tracker, server):
        assert answer_to(GUEST, tracker, TRACKER_MAGIC) == TRACKER_MAGIC
        assert answer_to(GUEST, server, SERVER_GREETING) == SERVER_MAGIC
        assert answer_to(STRANGER, tracker, TRACKER_MAGIC) == b""
        assert answer_to(STRANGER, server, SERVER_GREETING) == b""
        assert f"Shared with {GUEST}. Each of those accounts can run any code" in server.output


@pytest.mark.parametrize("dialled", ["127.0.0.1", "::ffff:127.0.0.1", "::1"])
def test_a_caller_is_known_only_while_it_is_there(dialled):
    """Linux lists a closed socket as root's, though what it sent can still be read."""
    try:
        listener = endpoints.listen(dialled.removeprefix("::ffff:"), 0, 0)
        line = socket.create_connection((dialled, endpoints.bound(listener).port))
    except (InputError, OSError):
        pytest.skip("needs IPv6")
    with listener, line, listener.accept()[0] as connection:
        assert accounts.caller(connection) == os.geteuid()
        line.close()
        until(lambda: accounts.caller(connection) is None)
        assert not accounts.Door([0]).admits(connection)


def test_a_caller_is_found_where_there_is_no_proc():
    with endpoints.listen(fleet.HOST, 0, 0) as listener:
        with socket.create_connection(listener.getsockname()) as line:
            ends = line.getsockname(), line.getpeername()
            assert accounts._owner_among_processes(*ends) == os.geteuid()
        assert accounts._owner_among_processes(*ends) is None


def test_accounts_are_named_by_name_number_or_group(capsys):
    here, user = Address(fleet.HOST, 9090), pwd.getpwall()[1]
    assert endpoints.guests(here, None) == []
    assert endpoints.guests(here, f"{user.pw_name}, {GUEST}") == [user.pw_uid, GUEST]
    assert user.pw_uid in endpoints.guests(here, f"@{grp.getgrgid(user.pw_gid).gr_name}")
    assert endpoints.guests(here, "everyone") is None
    with pytest.raises(InputError, match="cannot be told apart"):
        endpoints.guests(Address("0.0.0.0", 9090), user.pw_name)
    for who, kind in (("no-such-one", "account"), ("@no-such-one", "group"), ("", "account")):
        assert cli.main(["tracker", "--port", "0", "--share", who]) == 2
        assert f"--share: this machine has no {kind}" in capsys.readouterr().err
