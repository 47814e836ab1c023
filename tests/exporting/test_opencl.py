"""OpenCL on a real driver, which is PoCL unless the machine has another."""

import dataclasses

import fleet
import pytest
from networks import after_a_product, node
from onnx import TensorProto
from support import python
from test_export import make, passes, script, spoil
from tvm import autotvm, te, tir

import workbench as wb
from workbench import folders
from workbench.engine.interpreters import RELAY
from workbench.engine.measurer import Measurer
from workbench.targets import device, limits, opencl
from workbench.tasks import target_resolver, target_strings

pytestmark = pytest.mark.opencl

MALI = "opencl -device=mali"
DENSE = wb.ops.dense("16x64", "64x64")
CASE_D = wb.ops.conv2d("1x1024x1024x3", "3x3x3x4", padding="SAME", layout="NHWC")
FRESH = {"seed": 0, "warm_start": False}


@autotvm.template("tests/opencl_doubling")
def doubling(n, *sizes):
    data = te.placeholder((n,), name="data")
    out = te.compute((n,), lambda i: data[i] * 2, name="out")
    schedule, config = te.create_schedule(out.op), autotvm.get_config()
    config.define_knob("size", sizes)
    group, item = schedule[out].split(out.op.axis[0], config["size"].val)
    schedule[out].bind(group, te.thread_axis("blockIdx.x"))
    schedule[out].bind(item, te.thread_axis("threadIdx.x"))
    return schedule, [data, out]


def miscalled():
    data = te.placeholder((8,), name="data")
    out = te.compute(
        (8,), lambda i: tir.call_extern("float32", "no_such_function", data[i]), name="out"
    )
    schedule = te.create_schedule(out.op)
    autotvm.get_config().define_knob("only", [0])
    autotvm.get_config().add_flop(8)
    schedule[out].bind(out.op.axis[0], te.thread_axis("threadIdx.x"))
    return schedule, [data, out]


@pytest.fixture(scope="module")
def here():
    return opencl.installed()[0]


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    return wb.tune(DENSE, MALI, trials=3, out=tmp_path_factory.mktemp("mali"), **FRESH).wait()


@pytest.fixture(scope="module")
def board():
    with fleet.tracker() as tracker, fleet.server(tracker, "mali", "opencl"):
        fleet.wait_for_devices(tracker, 1, "mali")
        yield wb.remote(tracker=tracker.address, key="mali", target=MALI)


def test_malis_templates_tune_and_are_labelled_as_the_real_device(tuned, here):
    assert tuned.best.verified
    assert tuned.best.task.name == "dense.mali"
    assert {trial.timing.device for trial in tuned.trials} == {tuned.device} == {here.label}
    assert {trial.timing.timer for trial in tuned.trials} == {"time-evaluator"}


def test_a_devices_limits_fill_a_target_and_smaller_ones_stay(here):
    def limits_of(text):
        return limits.of(target_resolver.resolve(text))[1:]

    assert limits_of("opencl") == limits_of(MALI) == (here.work_group, here.local_bytes)
    assert limits_of("opencl -max_threads_per_block=8") == (8, here.local_bytes)
    greedy = "opencl -max_num_threads=1000000 -max_shared_memory_per_block=64"
    assert limits_of(greedy) == (here.work_group, 64)
    assert limits_of("mali -host=rpi3") == (256, 16384)


def test_gpus_chooses_among_devices_that_fit_the_target(here, monkeypatch):
    target = target_resolver.resolve("opencl")
    small = dataclasses.replace(here, ordinal=2, name="small", work_group=4, has_float16=False)
    present = [here, dataclasses.replace(here, ordinal=1), small]
    monkeypatch.setattr(opencl, "installed", lambda: present)
    assert [one.ordinal for one in device.local_devices(target, [1, 0])] == [1, 0]
    with pytest.raises(wb.InputError, match=r"2 \(small\)"):
        device.local_devices(target, [3])
    with pytest.raises(wb.UnavailableError, match="-max_num_threads=4 "):
        device.local_devices(target, [2])
    with pytest.raises(wb.InputError, match="cl_khr_fp16"):
        wb.tune(wb.ops.dense("8x8", "8x8", "float16"), "opencl -max_num_threads=4", gpus=[2])
    narrowed = node("Cast", ["p"], ["h"], to=TensorProto.FLOAT16), node("IsNaN", ["h"], ["y"])
    with pytest.raises(wb.InputError, match="cl_khr_fp16"):
        wb.tune(after_a_product(*narrowed), "opencl -max_num_threads=4", gpus=[2])


def test_a_kernel_that_the_driver_refuses_has_its_cause_and_spoils_no_other(here):
    devices, wide = device.local_devices(target_resolver.resolve("opencl")), 2 * here.work_group
    unchecked = target_strings.parsed(f"opencl -max_num_threads={wide}")
    task = wb.extract(doubling, unchecked, args=(wide, wide, 8))[0]
    broken = wb.extract(miscalled, "opencl")[0]
    measurer = Measurer(devices, 1, engine=RELAY)
    try:
        refused, uncompiled, fine = (
            measurer.measure(one.for_engine(), one.space[index]).result()
            for one, index in ((task, 0), (broken, 0), (task, 1))
        )
    finally:
        measurer.close()
    assert "(CL_INVALID_WORK_GROUP_SIZE): its work-group is larger" in refused.reason
    assert uncompiled.reason.startswith("The OpenCL driver could not compile it")
    assert "no_such_function" in uncompiled.reason
    assert fine.timing


def test_an_export_runs_from_python_and_cpp(tuned, tmp_path):
    folder = tuned.export(tmp_path / "dense")
    passes(make(folder))
    passes(script(folder))
    spoil(folder / "expected_output.npy")
    assert "WRONG" in make(folder)[1]
    assert "tvm_opencl.so" in (folder / "README.md").read_text()


def test_a_run_on_the_last_device_keeps_the_driver_out_of_its_owner_and_leaves_no_files(tmp_path):
    code = """
        import os, workbench as wb
        from workbench.targets import opencl

        os.environ["POCL_DEVICES"] = "basic pthread"
        last = opencl.installed()[-1]
        target = "opencl -max_num_threads=16 -max_shared_memory_per_block=1024"
        op = wb.ops.dense("8x8", "8x8")
        best = wb.tune(op, target, trials=1, gpus=[last.ordinal]).wait().best
        print(best.verified and best.timing.device.startswith(last.name))
        print("OpenCL" in open("/proc/self/maps").read())
    """
    out, _ = python(code, XDG_CACHE_HOME=tmp_path / "cache", TVM_WORKBENCH_CACHE=folders.cache())
    assert out.split() == ["True", "False"]
    assert not (tmp_path / "cache").exists()


def test_stock_code_runs_after_enabling_even_in_a_fork_or_a_worker():
    out, _ = python(
        """
        import os, numpy as np, tvm, workbench as wb
        from tvm import relay
        from tvm.contrib import graph_executor, popen_pool
        from workbench.targets import opencl

        wb.enable_opencl()
        x = relay.var("x", shape=(8,))
        library = relay.build(tvm.IRModule.from_expr(x + x), "opencl")
        if os.fork() == 0:
            executor = graph_executor.GraphModule(library["default"](tvm.opencl()))
            executor.run(x=np.ones(8, "float32"))
            print(executor.get_output(0).numpy().sum(), flush=True)
            os._exit(0)
        os.wait()
        pool = popen_pool.PopenPoolExecutor(1)
        for one in opencl.installed():
            print(pool.submit(lambda n=one.ordinal: tvm.opencl(n).device_name).result() == one.name)
    """,
        POCL_DEVICES="basic pthread",
    )
    total, *numbered_alike = out.split()
    assert (total, {*numbered_alike}) == ("16.0", {"True"})


def test_with_no_driver_files_still_build_and_tuning_names_the_remedy(tmp_path):
    code = f"""
        import workbench as wb
        task = wb.extract(wb.ops.dense("8x8", "8x8"), "opencl")[0]
        print(task.target.option("max_num_threads"), task.build(out="{tmp_path}/dense.so").name)
        try:
            task.tune()
        except wb.UnavailableError as error:
            print(error)
    """
    (tmp_path / "none").mkdir()
    out, _ = python(code, OCL_ICD_VENDORS=tmp_path / "none")
    assert out.startswith("256 dense.so\n")
    assert "apt install pocl-opencl-icd" in out


STOCK_BUILD = """
    import logging, sys, tvm
    import numpy as np
    from tvm import autotvm, relay

    logging.basicConfig()
    logging.getLogger("autotvm").setLevel(logging.DEBUG)
    data = relay.var("data", shape=(1, {height}, 1024, 3))
    weight = relay.const(np.ones((3, 3, 3, 4), "float32"))
    conv = relay.nn.conv2d(
        data, weight, padding=1, channels=4, kernel_size=3, data_layout="NHWC", kernel_layout="HWIO"
    )
    try:
        with autotvm.apply_history_best("{log}"), tvm.transform.PassContext(opt_level=3):
            relay.build(tvm.IRModule.from_expr(conv), "opencl -device=mali")
        print("built")
    except Exception:
        print("raised")
    assert "workbench" not in sys.modules
"""


def test_case_d_tunes_through_a_tracker_and_stock_tvm_takes_its_log(board, here):
    run = wb.tune(CASE_D, board, trials=4, **FRESH).wait()
    assert run.best.verified
    assert run.best.task.name == "conv2d_nhwc_spatial_pack.mali"
    assert run.best.timing.device == here.label
    out, err = python(STOCK_BUILD.format(height=1024, log=run.log))
    assert out == "built\n"
    assert "WARNING" not in err
    assert "Cannot find" not in err
    # A shape that the log lacks shows that this would have seen the warning.
    assert "have not been tuned" in python(STOCK_BUILD.format(height=512, log=run.log))[1]


def test_a_users_template_tunes_through_a_tracker(board, here):
    sizes = (8, 64, 2 * here.work_group)
    run = wb.tune(doubling, board, args=(2**16, *sizes), tuner="grid", trials=3).wait()
    assert run.best.verified
    states = {trial.config["size"]: str(trial.state) for trial in run.trials}
    assert states == dict(zip(sizes, ("ok", "ok", "invalid"), strict=True))
