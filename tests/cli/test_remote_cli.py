"""The command line's remote flags, against a real tracker and real servers."""

import csv
import json
import shlex
import subprocess
import sys

import fleet
import pytest
import test_cli

import workbench as wb
from workbench.targets import host

SMALL, command = test_cli.SMALL, test_cli.command


@pytest.fixture(scope="module")
def rack():
    tracker = fleet.tracker()
    with fleet.together(
        tracker, fleet.server(tracker), fleet.server(tracker), fleet.server()
    ) as up:
        fleet.wait_for_devices(tracker, 2)
        yield up


@pytest.fixture
def lab_flags(rack):
    return f"--tracker {rack[0].address} --key lab"


def test_devices_lists_keys_and_asks_a_device(command, rack, lab_flags):
    fleet.wait_for_devices(rack[0], 2)
    status, out, err = command(f"devices --tracker {rack[0].address}")
    assert (status, out.split()) == (0, ["key", "free", "busy", "waiting", "lab", "2", "0", "0"])
    assert "--key" in err
    status, found, _ = command(f"devices {lab_flags} --json")
    assert found["keys"] == [{"key": "lab", "free": 2, "busy": 0, "waiting": 0}]
    assert (found["device"]["name"], found["device"]["kind"]) == (host.device_name(), "llvm")
    status, out, _ = command(f"devices --server {rack[3].address}")
    assert status == 0
    assert host.device_name() in out
    assert found["device"]["target"] in out


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (f"tune {SMALL} --key lab", "--key: needs --tracker"),
        (f"bench {SMALL} --tracker TRACKER --server CLOSED", "give only one"),
        (f"tune {SMALL} --tracker TRACKER --key lob", "Its keys: lab ("),
        (f"tasks {SMALL} --tracker CLOSED", "nothing listens on that port"),
        (f"kernel {SMALL} --server CLOSED", "nothing listens on that port"),
        (f"tasks {SMALL} --tracker 'a b'", "--tracker: needs HOST:PORT"),
        (f"tasks {SMALL} --tracker TRACKER --target raspberry-pi-3", "--target: "),
        (f"tune {SMALL} --tracker TRACKER --gpus 0", "--gpus: "),
        ("devices", "--server"),
        ("devices --tracker TRACKER --key lob", "Did you mean lab?"),
    ],
)
def test_bad_input_names_its_cause(command, rack, line, said):
    closed = f"127.0.0.1:{fleet.free_port()}"
    status, out, err = command(line.replace("TRACKER", rack[0].address).replace("CLOSED", closed))
    assert (status, out) == (2, "")
    assert said in err


def test_the_device_proposes_a_target_and_the_flag_overrides_it(command, lab_flags):
    _, (task, *_), err = command(f"tasks {SMALL} {lab_flags} --json")
    assert f'{host.device_name()}; it proposes the target "{task["target"]}"' in err
    _, (plain, *_), err = command(f"tasks {SMALL} {lab_flags} --target llvm --json")
    assert "-mcpu" in task["target"]
    assert "-mcpu" not in plain["target"]
    assert "as --target asks" in err


def test_a_run_says_where_it_ran_and_resumes_elsewhere(command, rack, lab_flags, tmp_path):
    folder, servers = tmp_path / "run", {one.address for one in rack[1:3]}
    status, out, _ = command(f"tune {SMALL} {lab_flags} --trials 6 --out {folder}")
    run = wb.open(folder)
    used = {trial.server for trial in run.trials}
    assert status == 0
    assert run.best.verified
    assert used <= servers
    assert f"Ran on {len(used)} device" in out
    assert all(server in out for server in used)
    assert ("on 2 devices" in out) == (len(used) == 2)

    status, done, _ = command(
        f"tune --resume {folder} --server {rack[3].address} --trials 2 --json"
    )
    assert (status, done["trials"]) == (0, 8)
    assert {*done["remote"]["servers"]} == used | {rack[3].address}
    run = wb.open(folder)
    with run.to_csv(tmp_path / "trials.csv").open() as file:
        listed = [row["server"] for row in csv.DictReader(file)]
    assert listed == list(run.to_dataframe()["server"]) == [t.server for t in run.trials]
    assert listed[-2:] == [rack[3].address] * 2


def test_a_local_run_has_no_server_column(recorded, tmp_path):
    assert "server" not in recorded.to_dataframe()
    assert "server" not in recorded.to_csv(tmp_path / "trials.csv").read_text().splitlines()[0]


def test_bench(command, rack):
    line = f"bench {SMALL} --server {rack[3].address} --task dense_pack.x86 --no-pytorch --json"
    status, rows, _ = command(line)
    assert status == 0
    assert rows[0]["verified"]
    assert rows[0]["seconds"] > 0


def test_progress_says_what_a_run_waits_for(rack):
    tracker = rack[0]
    with fleet.server(tracker, "alone") as server:
        fleet.wait_for_devices(tracker, 1, "alone")
        line = f"tune {SMALL} --tracker {tracker.address} --key alone --trials 8 --json"
        words = [sys.executable, "-m", "workbench", *shlex.split(line)]
        with subprocess.Popen(words, stdout=-1, stderr=-1, text=True) as tuning:
            try:
                assert any("measured on" in said for said in tuning.stderr)
                server.kill()
                assert any("Waiting" in said and "alone" in said for said in tuning.stderr)
                server.restart()
                assert json.loads(tuning.communicate()[0])["best"]["verified"]
            finally:
                tuning.kill()
