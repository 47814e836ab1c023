"""The panel's remote row, in real JupyterLab with a real tracker and real servers."""

import contextlib
import shlex
import socket

import fleet
import pytest
from support import until

from workbench.cli import main
from workbench.rpc.address import Address
from workbench.rpc.tracker import Connection
from workbench.targets import host

pytestmark = pytest.mark.browser

OP = "wb.ops.dense('4x32', '8x32')"
MARKUP = "<b>rig</b>"  # A key is someone else's text.
WATCHERS = "import threading; print(sum(t.name == 'workbench-keys' for t in threading.enumerate()))"


@pytest.fixture(scope="module")
def rack():
    tracker = fleet.tracker()
    servers = fleet.server(tracker), fleet.server(tracker), fleet.server(tracker, MARKUP)
    with fleet.together(tracker, *servers) as up:
        fleet.wait_for_devices(tracker, 2)
        fleet.wait_for_devices(tracker, 1, MARKUP)
        yield up


def submit(lab, name, text):
    lab.control(name).fill(text)
    lab.control(name).press("Enter")


@contextlib.contextmanager
def listener():
    """A port that never answers, and a function that says whether anyone has called."""
    with socket.create_server((fleet.HOST, 0)) as silent, contextlib.ExitStack() as callers:
        silent.setblocking(False)

        def called():
            with contextlib.suppress(BlockingIOError):
                return callers.enter_context(silent.accept()[0])

        yield f"{fleet.HOST}:{silent.getsockname()[1]}", called


def test_from_an_address_to_a_tuned_kernel(lab, expect, rack):
    row, status = lab.page.locator(".wb-remote"), lab.page.locator(".wb-status")
    lab.open(f"import workbench as wb\npanel = wb.Workbench({OP}, 'cpu')\npanel")
    lab.start_cell(0)
    lab.field("target").select_option("Remote device…")
    expect(lab.page.locator("button:text-is('Tune')")).to_be_disabled()
    submit(lab, "address", f"127.0.0.1:{fleet.free_port()}")
    expect(row.locator(".wb-error")).to_contain_text("nothing listens on that port")

    submit(lab, "address", rack[0].address)
    expect(lab.control("key")).to_contain_text(f"{MARKUP} (1 free, 0 busy)")
    with contextlib.closing(Connection(Address.of(rack[0].address))) as other_user:
        other_user.request(MARKUP)
        expect(lab.control("key")).to_contain_text(f"{MARKUP} (0 free, 1 busy)")
    lab.control("key").select_option("lab")
    expect(row.locator("b")).to_have_text(host.device_name())
    proposed = lab.control("target").input_value()
    assert proposed.startswith("llvm")
    submit(lab, "target", "raspberry-pi-3")
    expect(row.locator(".wb-invalid input")).to_have_value("raspberry-pi-3")
    submit(lab, "target", "")
    expect(lab.control("target")).to_have_value(proposed)

    lab.field("trials").fill("4")
    lab.field("seconds").fill("")
    lab.press("Tune")
    expect(status).to_contain_text("finished")
    lab.press("Resume")
    expect(status).to_contain_text("8 trials · 8 valid · on 2 devices · finished")
    expect(lab.page.locator(".wb-result")).to_contain_text("on 127.0.0.1:")
    lab.press("Measure this")
    expect(status).to_contain_text("9 trials")
    lab.tab("Trials")
    for server in rack[1:3]:
        expect(lab.page.locator(".wb-trials")).to_contain_text(server.address)

    lab.tab("Python")
    expect(lab.source()).to_contain_text(f"wb.remote(tracker='{rack[0].address}', key='lab')")
    script = lab.python("print(panel.code)")
    flags = script.partition("# On the command line: ")[2].splitlines()[0]
    assert main(["devices", *shlex.split(flags)]) == 0
    printed = lab.python("exec(panel.code); print(run.best.server)")
    assert printed.splitlines()[-1] in {server.address for server in rack}

    assert lab.python(WATCHERS) == "1"
    lab.field("target").select_option("This CPU")
    until(lambda: lab.python(WATCHERS) == "0")


def test_a_given_target_fills_the_row_and_benches_and_races(lab, expect, rack):
    target = f"wb.remote({rack[0].address!r}, 'lab')"
    lab.open(f"import workbench as wb\npanel = wb.Workbench({OP}, {target})\npanel")
    lab.start_cell(0)
    expect(lab.control("address")).to_have_value(rack[0].address)
    expect(lab.control("key")).to_contain_text("lab (2 free, 0 busy)")
    lab.unfold()
    lab.page.locator(".wb-tasks label", has_text="dense_pack.x86").click()
    lab.press("Bench")
    expect(lab.page.locator(".wb-bench")).to_contain_text("measured on")
    until(lambda: "wb.bench(op, target, " in lab.python("print(panel.code)"))

    lab.tab("Race")
    lab.press("Race")
    until(lambda: "127.0.0.1" in lab.python("print(panel._view.state.race.runs[0].servers)"))
    lab.press("Stop the race")
    lab.command("notebook:clear-all-cell-outputs")
    until(lambda: lab.python(WATCHERS) == "0")


def test_a_reopened_run_contacts_nothing_until_asked(lab, expect, rack):
    row, status = lab.page.locator(".wb-remote"), lab.page.locator(".wb-status")
    lab.open(
        f"import workbench as wb\nthere = wb.remote({rack[0].address!r}, 'lab')\n"
        f"run = wb.tune({OP}, there, trials=2).wait()",
        "panel = wb.Workbench()\npanel",
    )
    lab.start_cell(0)
    header = lab.folder / lab.python("print(run.folder)") / "run.json"
    with listener() as (address, called):
        header.write_text(header.read_text().replace(rack[0].address, address))
        lab.start_cell(1)
        lab.tab("Runs")
        lab.page.locator(f".wb-saved tr[data-key$='{header.parent.name}']").click()
        expect(lab.control("address")).to_have_value(address)
        expect(row).to_contain_text("as last seen")
        expect(lab.page.locator(".wb-tasks")).to_contain_text("dense_pack")
        expect(status).to_contain_text("2 trials")
        lab.tab("Python")
        expect(lab.source()).to_contain_text(address)
        assert not called()

        lab.press("Tune")
        until(called)
        expect(lab.page.locator(".wb-root")).to_contain_text(
            "does not answer. A tracker there may be"
        )

    submit(lab, "address", rack[0].address)
    lab.control("key").select_option("lab")
    expect(row.locator("b")).to_have_text(host.device_name())
    expect(lab.page.locator(".wb-tasks")).to_contain_text("dense_pack")
    lab.press("Resume")
    expect(status).to_contain_text("4 trials · 4 valid")
