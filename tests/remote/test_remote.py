"""Tuning through real trackers and servers on loopback: ours, and TVM's own."""

import contextlib
import socket
import struct
import threading

import fleet
import forms
import networks
import pytest
import templates  # noqa: F401 - registers them.
from hypothesis import given
from hypothesis import strategies as st
from support import python, stock_choice, until
from tvm import autotvm, rpc

import workbench as wb
from workbench.rpc.address import Address
from workbench.targets import host, processors

OP = wb.ops.dense((4, 16), (8, 16))


@pytest.fixture(scope="module")
def lab():
    """Two of our servers under one key and a stock one under another, with a stock tracker."""
    tracker = fleet.stock_tracker()
    servers = fleet.server(tracker), fleet.server(tracker), fleet.stock_server(tracker, "stock")
    with fleet.together(tracker, *servers):
        fleet.wait_for_devices(tracker, 2)
        fleet.wait_for_devices(tracker, 1, "stock")
        tracker.servers = servers
        yield tracker


@pytest.fixture(scope="module")
def ours(lab):
    return wb.remote(lab.address, "lab")


@pytest.fixture(scope="module")
def stock(lab):
    return wb.remote(lab.address, "stock")


def ran(run):
    return [trial for trial in run.trials if trial.server]


def blamed(run):
    """Failures, but for the builds that the fast tuner cuts short before they need a device."""
    return [trial for trial in run.trials if trial.failed and trial.state != "build_timeout"]


def test_a_device_says_what_it_is(lab, ours, stock):
    here = wb.extract(OP, "cpu")[0].target
    assert (ours.label, ours.features) == (host.device_name(), here.features)
    assert stock.label.startswith(host.processor())
    assert (stock.kind, stock.machine) == ("llvm", here.machine)
    assert set(stock.features) & host.VECTOR_SETS <= set(here.features)
    assert ("avx2" in stock.features) == ("avx2" in here.features)
    fleet.wait_for_devices(lab, 2)
    fleet.wait_for_devices(lab, 1, "stock")
    assert wb.tracker_keys(lab.address) == [("lab", 2, 0, 0), ("stock", 1, 0, 0)]


def test_devices_under_one_key_share_a_run_and_each_trial_names_its_own(lab, ours):
    run = wb.tune(OP, ours, trials=20, seed=0).wait()
    assert (run.state, run.device, run.best.verified) == ("finished", ours.label, True)
    assert {t.server for t in ran(run)} == {one.address for one in lab.servers[:2]}
    assert stock_choice(run) == (run.best.task.name, run.best.config.index)
    again = wb.open(run.folder)
    assert [t.server for t in again.trials] == [t.server for t in run.trials]
    assert again.tasks[0].target.remote == ours.remote
    assert len(ran(wb.resume(again, trials=3).wait())) == len(ran(run)) + 3
    assert again.measure(again.best.config.index, task=again.best.task).server


@pytest.mark.parametrize("tuner", ["xgb", "ga", "random", "grid", "droplet", "ansor"])
def test_every_tuner_works_with_a_stock_server(lab, stock, tuner):
    run = wb.extract(OP, stock)[0].tune(tuner=tuner, trials=3, seed=0).wait()
    assert run.best.verified
    assert run.best.server == lab.servers[2].address


def test_bench_a_model_and_a_comparison_run_remotely(ours, tmp_path):
    bench = wb.bench(OP, ours)
    assert {(row.verified, row.timing.timer) for row in bench if row.timing} == {
        (True, "time-evaluator")
    }
    path = networks.save(networks.convnet(), tmp_path / "net.onnx")
    run = wb.tune(path, ours, trials=6, seed=0).wait()
    assert (run.state, len(ran(run))) == ("finished", 6)
    assert run.history.builds["tuned"].timing.timer == "time-evaluator"
    both = {"a": forms.padded, "b": forms.two_stages}
    compared = wb.compare(both, ours, args=(8, 2, 4, 3, 1, 1), trials=2, seeds=1).wait()
    assert all(form.best.server and form.best.verified for form in compared.forms.values())


def test_a_kernel_that_crashes_or_hangs_is_blamed_and_costs_no_device(lab, ours):
    expected = {
        "fine": ("ok", ""),
        "segfaults": ("run_error", "Segmentation fault"),
        "hangs": ("run_timeout", "still running after"),
        "fine again": ("ok", ""),
    }
    task = autotvm.task.create("tests/unruly", tuple(expected), ours.tvm)
    live, option = wb.live(task, on=ours), wb.measure_option(run_timeout=2, on=ours)
    autotvm.tuner.GridSearchTuner(task).tune(len(expected), option, callbacks=[live])
    for trial, (state, words) in zip(live.run.trials, expected.values(), strict=True):
        assert (trial.state, words in (trial.reason or "")) == (state, True), trial
        assert trial.server
    del option
    fleet.wait_for_devices(lab, 2)


def test_a_task_for_another_machine_is_not_sent(ours):
    task = autotvm.task.create("tests/scale", (64,), "llvm -mtriple=armv7l-linux-gnueabihf")
    with pytest.raises(wb.InputError, match="needs a target such as"):
        wb.live(task, on=ours)
    with pytest.raises(wb.InputError, match=r"wb\.remote"):
        wb.live(task, on="127.0.0.1:9190")


def test_users_of_one_device_take_turns(lab, stock):
    runs = [wb.tune(OP, stock, seconds=300, seed=seed) for seed in (1, 2)]
    until(lambda: all(len(ran(run)) >= 4 for run in runs))
    session = rpc.connect_tracker(*Address.of(lab.address)).request("stock", session_timeout=20)
    assert session.cpu().exist
    assert all(run.running for run in runs)
    del session
    for run in runs:
        run.stop()
    assert all(run.wait().best.verified for run in runs)


def test_leaving_in_mid_trial_does_not_end_a_stock_server(lab, stock):
    """Its listener dies for good when a client vanishes during a call."""
    slow = f"""
        import os, sys, time, workbench as wb
        sys.path.insert(0, {str(fleet.ROOT / "tests")!r})
        op = wb.ops.dense((256, 1024), (1024, 1024))
        run = wb.tune(op, wb.remote({lab.address!r}, "stock"), tuner="grid", seconds=300)
        while len(run.trials) < 2 or not wb.tracker_keys({lab.address!r})[1].busy:
            time.sleep(0.01)
        os._exit(0)
    """
    python(slow)
    fleet.wait_for_devices(lab, 1, "stock")
    assert "exited unsuccessfully" not in lab.servers[2].output


def test_a_run_outlives_one_of_three_servers_and_then_the_tracker():
    tracker = fleet.tracker()
    with fleet.together(tracker, *(fleet.server(tracker) for _ in range(3))) as (_, *servers):
        fleet.wait_for_devices(tracker, 3)
        run = wb.extract(OP, wb.remote(tracker.address))[1].tune(trials=60, seed=0)
        until(lambda: len({trial.server for trial in ran(run)}) == 3)
        servers[0].kill()
        before = list(run.trials)
        until(lambda: len(run.trials) >= len(before) + 6)
        tracker.kill()

        def misses_the_tracker():
            for server in servers:  # A session outlives the tracker, and could finish the run.
                server.end_sessions()
            return "Cannot reach the tracker" in (run.job.activity or "")

        until(misses_the_tracker)
        tracker.restart()
        run.wait()
    assert (run.state, len(run.trials), run.best.verified) == ("finished", 60, True)
    assert blamed(run) == []
    assert [t.config for t in run.trials[: len(before)]] == [t.config for t in before]
    assert len({trial.config.index for trial in run.trials}) == 60
    assert servers[0].address not in {trial.server for trial in run.trials[len(before) + 4 :]}


def test_a_run_waits_for_its_only_server_and_can_be_stopped_and_moved(lab):
    with fleet.server() as server:
        task = wb.extract(OP, wb.remote(server=server.address))[1]
        run = task.tune(seconds=300, seed=0)
        for back in (server.restart, run.stop):
            until(lambda count=len(run.trials): len(run.trials) > count + 2)  # noqa: B008
            server.kill()
            until(lambda: "Waiting for the device to come back" in (run.job.activity or ""))
            back()
        run.wait()
    assert run.state == "stopped"
    assert blamed(run) == []
    moved = wb.resume(run.folder, trials=2, on=wb.remote(lab.address, "lab")).wait()
    assert (moved.state, moved.best.verified) == ("finished", True)
    assert moved.trials[-1].server in {one.address for one in lab.servers}
    assert wb.open(run.folder).tasks[0].target.remote.address == lab.address


def test_a_device_that_goes_silent_is_not_blamed_on_the_config(lab, ours):
    task = autotvm.task.create("tests/scale", (720,), ours.tvm)
    frozen, servers = lab.servers[0], []

    def note(tuner, inputs, results):
        servers.extend((result.outcome.server, result.error_no) for result in results)
        frozen.freeze()

    try:
        option = wb.measure_option(run_timeout=2, on=ours)
        autotvm.tuner.GridSearchTuner(task).tune(24, option, callbacks=[note])
    finally:
        frozen.thaw()
    assert [code for _, code in servers] == [0] * 24
    assert servers[-1][0] == lab.servers[1].address
    del option
    fleet.wait_for_devices(lab, 2)


def test_models_that_differ_under_one_key_are_not_mixed(lab, ours):
    other = fleet.server(lab, "mixed", environment={"TVM_NUM_THREADS": "7"})
    with fleet.together(fleet.server(lab, "mixed"), other) as both:
        fleet.wait_for_devices(lab, 2, "mixed")
        run = wb.tune(OP, wb.remote(lab.address, "mixed"), trials=8).wait()
        assert (run.state, len(ran(run))) == ("finished", 8)
        (used,) = {trial.server for trial in ran(run)}
        next(server for server in both if server.address == used).kill()
        fleet.wait_for_devices(lab, 1, "mixed")
        assert "Give each model its own key" in wb.resume(run, trials=2).wait().problem
    assert len(run.trials) == 8


def test_each_mistake_gets_its_remedy(lab):
    closed, server = f"127.0.0.1:{fleet.free_port()}", lab.servers[0].address
    with fleet.server(lab, "gone"):
        fleet.wait_for_devices(lab, 1, "gone")
    fleet.wait_for_devices(lab, 0, "gone")
    mistakes = [
        ({"tracker": closed, "key": "lab"}, "nothing listens on that port.*tvm-workbench tracker"),
        ({"server": closed}, "nothing listens on that port.*tvm-workbench serve"),
        ({"tracker": server, "key": "lab"}, "name it as the server"),
        ({"server": lab.address}, "name it as the tracker"),
        ({"server": server}, "name that tracker instead"),
        ({"tracker": lab.address, "key": "labb"}, r"Did you mean lab\?.*lab \(.*stock \("),
        ({"tracker": lab.address}, r"has several; name one.*lab \(.*stock \("),
        ({"tracker": lab.address, "key": "gone"}, "no device under the key 'gone'.*serve"),
        ({"tracker": lab.address, "key": "stock", "target": "t4"}, "no CUDA device.*USE_CUDA"),
        ({"tracker": lab.address, "key": "stock", "target": "mali"}, "no OpenCL.*USE_OPENCL"),
        ({"tracker": lab.address, "key": "lab", "target": "gpu"}, "serve --device gpu"),
        ({"tracker": lab.address, "key": "lab", "target": "armv7"}, "own target is"),
        ({"tracker": lab.address, "server": server}, "not both"),
        ({"key": "lab"}, "name a tracker"),
        ({"tracker": lab.address, "key": "two words"}, "needs one word"),
        ({"tracker": "9190"}, "for this machine, 127.0.0.1:9190"),
    ]
    for given_, remedy in mistakes:
        with pytest.raises(wb.WorkbenchError, match=remedy):
            wb.remote(**given_)


@pytest.mark.parametrize("reply", [b"", b"HTTP/1.1 400\r\n", struct.pack("<ii", 0x2F271, 2**30)])
def test_something_else_on_the_trackers_port_is_refused(reply):
    def answer(listener):
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            connection.recv(4)
            connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, args=(listener,), daemon=True).start()
        with pytest.raises(wb.UnavailableError, match="answer"):
            wb.tracker_keys(listener.getsockname())


@given(
    st.ip_addresses().map(str) | st.from_regex(r"[a-z][a-z0-9.-]{0,20}", fullmatch=True),
    st.integers(1, 65535),
)
def test_an_address_reads_back_as_it_is_written(name, port):
    meant = Address("127.0.0.1" if name == "0.0.0.0" else name, port)
    for written in (str(Address(name, port)), (name, port), f" tcp://{Address(name, port)}/ "):
        assert Address.of(written) == meant


@given(st.text(max_size=30) | st.none() | st.integers())
def test_any_address_is_read_or_refused(text):
    try:
        address = Address.of(text)
    except wb.InputError as error:
        assert error.field == "tracker"  # noqa: PT017
    else:
        assert Address.of(str(address)) == address


def _cores(*parts, features="fp asimd"):
    core = "Features\t: {}\nCPU implementer\t: 0x41\nCPU part\t: {}\n\n"
    return "".join(core.format(features, part) for part in parts)


@pytest.mark.parametrize(
    ("triple", "cpuinfo", "name", "options"),
    [
        ("aarch64-linux-gnu", _cores("0xd08"), "Arm Cortex-A72", {"mcpu": "cortex-a72"}),
        (
            "aarch64-linux-gnu",
            _cores("0xd05", "0xd0b"),
            "Arm Cortex-A76 and Cortex-A55",
            {"mcpu": "cortex-a76"},
        ),
        ("aarch64-linux-gnu", _cores("0xfff"), "aarch64 processor", {"mcpu": None}),
        (
            "armv7l-linux-gnueabihf",
            _cores("0xd03", features="vfp neon"),
            "Arm Cortex-A53",
            {"mfloat-abi": "hard", "mattr": "+neon"},
        ),
        ("x86_64-linux-gnu", "model name\t: Atom\nflags\t: sse2", "Atom", {"mcpu": "x86-64"}),
    ],
)
def test_a_boards_processor_is_recognised(triple, cpuinfo, name, options):
    found = processors.recognise(triple, cpuinfo)
    target = wb.extract(OP, found.tvm)[0].target
    assert (found.name, target.triple) == (name, triple)
    assert {option: target.option(option) for option in options} == options
