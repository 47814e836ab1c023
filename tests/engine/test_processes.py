import json
import multiprocessing
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support import alive, python, shares_a_core, start_python, until

import workbench as wb
from workbench.engine import client, seats, wire
from workbench.engine.interpreters import RELAX, RELAY
from workbench.engine.messages import Tried
from workbench.runs import reader
from workbench.targets import host
from workbench.targets.device import local_devices

TUNING = """
    import time, workbench as wb
    task = wb.extract(wb.ops.conv2d("1x16x14x14", "32x16x3x3"), "cpu")[0]
    run = task.tune(tuner={tuner!r}, seconds=500)
    while len(run.trials) < 3:
        time.sleep(0.01)
    print(run.folder, flush=True)
    run.wait()
"""


@pytest.mark.parametrize("tuner", ["fast", "xgb"])
def test_kill_9_leaves_no_child_no_scratch_and_every_trial(tuner, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    owner = start_python(TUNING.format(tuner=tuner), TMPDIR=scratch)
    folder = owner.stdout.readline().strip()
    children = psutil.Process(owner.pid).children(recursive=True)
    assert len(children) >= 4
    family = {owner.pid, *(child.pid for child in children)}
    assert [c for c in psutil.net_connections("inet") if c.pid in family] == []
    assert wb.open(folder).state == "running"
    owner.kill()
    owner.communicate()
    until(lambda: not any(map(alive, children)) and not list(scratch.iterdir()), seconds=30)
    run = wb.open(folder)
    assert run.state == "interrupted"
    assert len(run.trials) >= 3
    assert all(json.loads(line) for line in run.log.read_text().splitlines())


def test_an_interrupt_while_waiting_stops_the_run():
    code = TUNING.format(tuner="fast").replace("run.wait()", "")
    owner = start_python(
        code
        + """
    import sys, threading

    def announce():  # Any sooner, and the interrupt could land outside the wait.
        while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "wait":
            time.sleep(0.01)
        print(flush=True)

    threading.Timer(0.05, announce).start()
    try:
        run.wait()
    except KeyboardInterrupt:
        print(run.wait().state, run.best.verified)
    """
    )
    owner.stdout.readline(), owner.stdout.readline()
    owner.send_signal(signal.SIGINT)
    assert owner.communicate()[0].split() == ["stopped", "True"]


def test_a_killed_engine_fails_its_run_and_starts_again_for_the_next(conv_task):
    run = conv_task.tune(seconds=500)
    until(lambda: run.trials)
    workers = psutil.Process(client._servers["relay"].process.pid).children(recursive=True)
    client._servers["relay"].process.kill()
    assert run.wait().state == "failed"
    assert run.problem.startswith("TVM's process is not running. It was ended by a signal (Kill")
    assert run.best.verified  # By the next server.
    until(lambda: not any(map(alive, workers)), seconds=30)
    assert conv_task.tune(trials=2).wait().best.verified


def test_a_worker_lost_with_its_engine_is_never_taken_for_cancelled():
    seat, worker = seats.Seat(client.Scope(RELAY)), client.Worker(RELAY)
    assert client.methods(seat.call).about() == client.methods(worker.call).about()
    server = client._servers["relay"].process
    workers = psutil.Process(server.pid).children()
    server.kill()
    until(lambda: not any(map(alive, workers)))
    for _ in range(2):
        with pytest.raises(wb.EngineError, match="not running"):
            client.methods(worker.call).about()
    assert client.methods(seat.call).about()["tvm"].startswith("0.")
    seat.vacate()
    worker.close()


@pytest.mark.parametrize("owner_too", [False, True])
def test_a_killed_engine_leaves_no_folder(owner_too, tmp_path):
    code = """
        import os
        from workbench.engine import client
        client.start("relay")
        client._servers["relay"].process.kill()
    """
    killed = start_python(code + "    os.kill(os.getpid(), 9)" * owner_too, TMPDIR=tmp_path)
    killed.communicate()
    assert len(list(tmp_path.iterdir())) == owner_too
    python(code, TMPDIR=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_the_folder_of_a_living_process_is_not_taken_for_abandoned(tmp_path):
    code = "from workbench import folders; import os; print(os.path.isdir(folders.temporary()))"
    python(
        f"""
        import os, subprocess, sys
        from workbench import folders
        mine = folders.temporary()
        subprocess.run([sys.executable, "-c", {code!r}], check=True)
        assert os.path.isdir(mine)
        """,
        TMPDIR=tmp_path,
    )


def test_suspending_a_process_suspends_its_run():
    code = """
        import signal, time, workbench as wb
        run = wb.extract(wb.ops.conv2d("1x16x14x14", "32x16x3x3"), "cpu")[0].tune(seconds=500)
        while not run.trials:
            time.sleep(0.01)
        began = time.monotonic() - run.elapsed
        woken = []
        signal.signal(signal.SIGCONT, lambda *_: woken.append(True))
        print(flush=True)
        while not woken:
            time.sleep(0.01)
        lost, before = time.monotonic() - began - run.elapsed, len(run.trials)
        while len(run.trials) == before:
            time.sleep(0.01)
        print(lost, run.state)
    """
    owner = start_python(code)
    try:
        owner.stdout.readline()
        owner.send_signal(signal.SIGSTOP)
        (server,) = psutil.Process(owner.pid).children()

        def at_work():
            return [one for one in server.children() if one.status() == psutil.STATUS_RUNNING]

        until(lambda: any(one.status() == psutil.STATUS_STOPPED for one in server.children()))
        time.sleep(3)
        until(lambda: not at_work())
        assert any(one.status() == psutil.STATUS_STOPPED for one in server.children())
        owner.send_signal(signal.SIGCONT)
        lost, state = owner.communicate()[0].split()
    finally:
        owner.kill()
    assert float(lost) > 2
    assert state == "running"


def test_a_run_that_is_going_when_python_exits_is_interrupted(tmp_path):
    python(f"""
        import atexit, time
        atexit.register(time.sleep, 4)  # This comes after the workbench's own.
        import workbench as wb
        task = wb.extract(wb.ops.dense((16, 64), (32, 64)), "cpu")[0]
        run = task.tune(seconds=500, tuner="random", out={str(tmp_path / "run")!r})
        while not run.trials:
            time.sleep(0.01)
    """)
    run = wb.open(tmp_path / "run")
    assert (run.state, run.problem) == ("interrupted", None)
    assert {trial.state for trial in run.trials} == {"ok"}


def test_trials_sent_before_the_time_was_seen_to_be_up_are_kept(conv_task, monkeypatch):
    from workbench.tuning.session import Session

    take, sent = Session._on_event, []

    def take_late(session, event):
        if isinstance(event, Tried) and event.index is not None:
            sent.append(event)
            if len(sent) == 1:  # This process falls behind, until the budget is spent.
                until(session._driver._channel.waiting)
                session.run.job.clock = lambda: 501
                until(lambda: session._driver._killed)
        take(session, event)

    monkeypatch.setattr(Session, "_on_event", take_late)
    run = conv_task.tune(seconds=500, tuner="random").wait()
    assert len(run.trials) == len(sent) > 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_pool_forked_during_a_run_does_not_keep_it_locked(conv_task):
    run = conv_task.tune(seconds=500)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(abs, [-1]) == 1
        assert wb.open(run.folder).state == "running"
        run.stop()
        before = len(run.wait().trials)
        assert not reader.is_being_written(run.folder)
        assert len(run.resume(trials=1).wait().trials) == before + 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_a_worker_starts_does_not_hide_that_workers_end(monkeypatch):
    client.engine(RELAY).about()
    send, is_sending = socket.send_fds, threading.Event()

    def slowly(*arguments):
        is_sending.set()
        time.sleep(0.3)
        return send(*arguments)

    monkeypatch.setattr(socket, "send_fds", slowly)
    with ThreadPoolExecutor() as threads:
        starting = threads.submit(client.Worker, RELAY)
        is_sending.wait()
        with multiprocessing.get_context("fork").Pool(1):
            (worker := starting.result()).kill()
            until(worker._channel.waiting, seconds=20)
    worker.close()


def test_workers_stand_still_while_a_cpu_kernel_is_timed():
    client.engine(RELAY).about()
    server = psutil.Process(client._servers["relay"].process.pid)
    before = set(server.children())
    builder = client.Worker(RELAY)
    client.methods(builder.call).about()
    (process,) = set(server.children()) - before
    with client.others_paused():
        until(lambda: process.status() == psutil.STATUS_STOPPED, seconds=30)
    assert client.methods(builder.call).about()["tvm"].startswith("0.")
    builder.close()


def test_a_missing_tvm_is_reported_and_not_waited_for(tmp_path):
    (tmp_path / "tvm.py").write_text("raise ImportError('libtvm.so is missing')")
    code = f"""
        import sys, workbench as wb
        sys.path.insert(1, {str(tmp_path)!r})
        try:
            wb.extract(wb.ops.dense("4x4", "4x4"), "cpu")
        except wb.EngineError as error:
            print(error)
    """
    assert "libtvm.so is missing" in python(code)[0]


def test_files_in_the_users_folder_do_not_shadow_the_engines_imports(tmp_path):
    (tmp_path / "tvm.py").write_text("raise SystemExit")
    code = f"""
        import os, workbench as wb
        wb.extract
        os.chdir({str(tmp_path)!r})
        print(wb.extract(wb.ops.dense("4x4", "4x4"), "cpu")[0].name)
    """
    assert python(code)[0] == "dense_nopack.x86\n"


@pytest.mark.skipif(host.kernel_threads() < 2, reason="needs two cores")
@pytest.mark.parametrize("engine", [RELAY, pytest.param(RELAX, marks=pytest.mark.relax)])
def test_each_thread_of_a_timed_kernel_has_a_core(engine, conv_task):
    client.engine(engine).about()
    server = psutil.Process(client._servers[engine].process.pid)
    before, runner = server.children(), client.Worker(engine, wire.FORK_RUNNER)
    try:
        client.methods(runner.call).open_device(*local_devices(conv_task.target))
        (process,) = set(server.children()) - set(before)
        assert not shares_a_core(process)
    finally:
        runner.close()


def test_forks_of_a_program_each_get_their_own_tasks_and_kernels():
    out, _ = python("""
        import multiprocessing, workbench as wb

        def read(rows):
            task = wb.extract(wb.ops.dense((rows, 8), (4, 8)), "cpu")[0]
            return task.args[0][1][0], f"T.Buffer(({rows}, 8)" in task.kernel().tir

        read(1)
        with multiprocessing.get_context("fork").Pool(4) as pool:
            print(pool.map_async(read, range(2, 10), 1).get(60))
    """)
    assert out.strip() == str([(rows, True) for rows in range(2, 10)])
