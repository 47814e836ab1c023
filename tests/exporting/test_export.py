"""Exported folders, built and run as their users would."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import templates  # noqa: F401 - registers them.
import tvm
from support import CASE_A, ROOT
from tvm import autotvm, te

import workbench as wb
from workbench.cli import main
from workbench.cuda import cards
from workbench.engine import client
from workbench.exporting import library, programs
from workbench.exporting.template_files import filled
from workbench.ops import comparison
from workbench.targets import host

AWKWARD = "my kernels, $(false) #1 'é'"
SMALL_CONV = wb.ops.conv2d("1x8x8x8", "16x8x3x3", padding=1, bias=True, relu=True)
WITHOUT_WORKBENCH = (
    "import runpy, sys; sys.modules['workbench'] = None;"
    "runpy.run_path(sys.argv[1], None, '__main__')"
)
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def ran(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    return done.returncode, done.stdout + done.stderr


def make(folder, *arguments):
    return ran("make", "-s", *arguments, cwd=folder)


def script(folder):
    return ran(sys.executable, "-c", WITHOUT_WORKBENCH, folder / "run.py")


def passes(result, reference="numpy"):
    assert result[0] == 0, result[1]
    assert f"matches {reference}" in result[1]


def spoil(file):
    values = np.load(file)
    values.flat[-1] += np.abs(values).max()
    np.save(file, values)


def contents(folder):
    return {file.name: file.is_file() and file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(scope="module")
def case_a(tmp_path_factory):
    """Its run, and an export that was moved and then built."""
    root = tmp_path_factory.mktemp("case-a")
    run = wb.extract(CASE_A, "cpu")[0].tune(trials=3, seed=0, warm_start=False, out=root / "run")
    folder = run.wait().export(root / "new" / "first").rename(root / AWKWARD)
    passes(make(folder))
    return run, folder


@pytest.fixture
def copy(case_a, tmp_path):
    return shutil.copytree(case_a[1], tmp_path / "copy")


def test_both_programs_pass_and_then_fail_on_one_spoiled_value(copy):
    passes(script(copy))
    spoil(copy / "expected_output.npy")
    for status, out in (ran("build/main", cwd=copy), script(copy)):
        assert (status, out.split(" values")[0]) == (1, "WRONG: 1 of 290400")
    assert make(copy)[0] != 0


@pytest.mark.parametrize("asked", [None, "1"])
def test_both_programs_run_on_the_threads_that_it_was_timed_on(copy, monkeypatch, asked):
    monkeypatch.delenv("TVM_NUM_THREADS", raising=False)
    timed = host.kernel_threads()
    assert f"set it to {timed}," in (copy / "README.md").read_text()
    if asked:
        monkeypatch.setenv("TVM_NUM_THREADS", asked)
    counts = {  # Each asks TVM's pool, once the kernel has run.
        "main.cpp": (
            "  return 0;",
            'std::printf("pool %d.", int((*tvm::runtime::Registry::Get("runtime.NumThreads"))()));',
        ),
        "run.py": ("    return right", '    print(f"pool {tvm.runtime.num_threads()}.")\n'),
    }
    for name, (end, line) in counts.items():
        (copy / name).write_text((copy / name).read_text().replace(end, line + end))
    for status, out in (make(copy), script(copy)):
        assert (status, f"pool {asked or timed}." in out) == (0, True), out


def test_the_weights_are_the_users(copy):
    weight = np.load(copy / "weight.npy")[::-1].copy()
    np.save(copy / "weight.npy", weight)
    assert ran("build/main", cwd=copy)[0] == 1
    expected = CASE_A.reference(np.load(copy / "data.npy"), weight)
    np.save(copy / "expected_output.npy", np.ascontiguousarray(expected, "float64"))
    passes(make(copy))


@pytest.mark.parametrize("change", [np.float64, np.asfortranarray, np.ravel, None])
def test_data_of_another_form_is_refused(copy, change):
    file = copy / "data.npy"
    np.save(file, change(np.load(file))) if change else os.truncate(file, 1000)
    status, out = ran("build/main", cwd=copy)
    assert status == 2
    assert "data.npy must hold a whole float32 array of shape (1, 3, 227, 227)" in out


def test_the_readme_gives_functions_that_exist_and_the_log_gives_the_best(case_a):
    run, folder = case_a
    readme = (folder / "README.md").read_text()
    module = tvm.runtime.load_module(str(folder / "library.so"))
    assert not module.implements_function("main", query_imports=True)
    inputs, expected = comparison.example(CASE_A)
    tensors = dict(zip(CASE_A.inputs, map(tvm.nd.array, inputs), strict=True))
    for line in readme.split("```\n")[1].splitlines():
        given = re.findall(r"(\w+): ([\d×]+) (\w+)", line)
        made, shape, dtype = given[-1]
        tensors[made] = tvm.nd.empty(list(map(int, shape.split("×"))), dtype)
        function = module.get_function(line.split("(")[0], query_imports=True)
        function(*(tensors[name] for name, *_ in given))
    assert comparison.mismatch(CASE_A, tensors["output"].numpy(), expected) is None

    task, history = run.best.task, autotvm.apply_history_best(str(folder / "best.log"))
    found = history._query_inside(tvm.target.Target(task.target.tvm), (task.name, *task.args))
    assert found.index == run.best.config.index


def test_default_still_takes_the_data_and_the_weights_in_one_executor(case_a):
    executor = tvm.runtime.load_module(str(case_a[1] / "library.so"))["default"](tvm.cpu())
    (data, weight), _ = comparison.example(CASE_A)
    for one in (weight, weight[::-1].copy()):
        executor["set_input"]("data", tvm.nd.array(data))
        executor["set_input"]("weight", tvm.nd.array(one))
        executor["run"]()
        output = executor["get_output"](0).numpy()
        assert comparison.mismatch(CASE_A, output, CASE_A.reference(data, one)) is None


@pytest.mark.parametrize(
    ("op", "target", "name"),
    [
        (wb.ops.dense("4x64", "64x64", bias=True), "avx2", "dense_pack.x86"),
        (SMALL_CONV, "avx2", "conv2d_NCHWc.x86"),
        (SMALL_CONV.resized("size", 6), "h100", "conv2d_nchw_winograd.cuda"),
        (SMALL_CONV.resized("size", 6), "opencl -device=mali", "conv2d_nchw_winograd.mali"),
    ],
    ids=lambda one: one if isinstance(one, str) else one.name,
)
def test_a_call_runs_just_the_functions_of_the_build_that_was_timed(op, target, name, tmp_path):
    task = wb.extract(op, target)[name]
    config = task.nearest_valid(0)
    timed = client.relay.build_op(task.for_engine(), config, wb.ops.pack(op), str(tmp_path), 60)
    nodes = json.loads(timed.graph)["nodes"]
    functions = [node["attrs"]["func_name"] for node in nodes if node["op"] != "null"]
    built = library.build(task, config, tmp_path, tmp_path)
    assert built.preparing
    assert [one.rstrip("_0123456789") for one, _ in built.computing] == [
        one.rstrip("_0123456789") for one in functions
    ]


def test_the_programs_time_an_executor_that_is_given_no_weights_to_pack(case_a):
    module = tvm.runtime.load_module(str(case_a[1] / "library.so"))
    graph = json.loads(module.imported_modules[0].imported_modules[0]["get_graph_json"]())
    inputs = {graph["nodes"][place]["name"] for place in graph["arg_nodes"]}
    assert inputs == {"data", "prepared_0"}
    readers = [node for node in graph["nodes"] if [0, 0, 0] in node["inputs"]]
    assert ["conv2d" in node["name"] for node in readers] == [True]
    for _, out in (ran("build/main", cwd=case_a[1]), script(case_a[1])):
        assert "us a call here" in out


def test_make_takes_another_tvm_and_says_when_it_has_none(copy, tmp_path):
    make(copy, "clean")
    status, out = make(copy, f"TVM_DIR={tmp_path}")
    assert status != 0
    assert "headers were not found" in out
    elsewhere = tmp_path / "another tvm, 'here'"
    elsewhere.symlink_to(tvm.__path__[0])
    passes(make(copy, f"TVM_DIR={elsewhere}"))
    assert os.fsencode(elsewhere) in (copy / "build/main").read_bytes()

    (copy / "find_tvm.sh").write_text(filled("find_tvm.sh", folder="gone"))
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    found = ran("sh", "-c", '. ./find_tvm.sh; echo "$TVM_DIR"', cwd=copy, env=os.environ | path)
    assert found == (0, f"{tvm.__path__[0]}\n")


@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_other_types_with_a_bias_and_a_relu(dtype, tmp_path):
    op = wb.ops.dense((4, 32), (16, 32), dtype=dtype, bias=True, relu=True)
    run = wb.extract(op, "cpu")[0].tune(trials=2, seed=0, warm_start=False).wait()
    folder = run.export(tmp_path / "out")
    passes(make(folder))
    np.save(folder / "bias.npy", np.zeros_like(np.load(folder / "bias.npy")))
    assert ran("build/main", cwd=folder)[0] == 1


def test_a_template_exports_while_its_code_is_there(tmp_path):
    task = autotvm.task.create("tests/scale", (64,), "llvm")
    live = wb.live(task)
    autotvm.tuner.GridSearchTuner(task).tune(2, wb.measure_option(), callbacks=[live])
    folder = live.run.export(tmp_path / "out")
    assert np.array_equal(np.load(folder / "expected_out.npy"), 2 * np.load(folder / "data.npy"))
    assert "kernel(data: 64 float32, out: 64 float32)" in (folder / "README.md").read_text()
    passes(make(folder), "the unscheduled compute")
    passes(script(folder), "the unscheduled compute")
    with pytest.raises(wb.InputError, match="Open it with compute="):
        wb.export(live.run.folder, tmp_path / "later")


def test_a_users_files_are_replaced_only_when_asked(finished, tmp_path):
    (out := tmp_path / "out").mkdir()
    for name in ("Makefile", "notes.txt"):
        (out / name).write_text("mine")
    (out / "run.py").mkdir()
    before = contents(out)
    with pytest.raises(wb.InputError, match="is not empty"):
        finished.export(out)
    with pytest.raises(wb.InputError, match=r"run\.py is a folder"):  # After most files have moved.
        finished.export(out, overwrite=True)
    with pytest.raises(wb.InputError, match=r"notes\.txt is not a folder"):
        finished.export(out / "notes.txt" / "inside", overwrite=True)
    assert contents(out) == before

    (out / "run.py").rmdir()
    (out / "main.cpp").symlink_to(out / "notes.txt")
    assert finished.export(out, overwrite=True) == out
    assert (out / "notes.txt").read_text() == "mine"
    assert "main.cpp" in (out / "Makefile").read_text()


def test_overwriting_leaves_no_kernel_of_the_earlier_export(recorded, finished, tmp_path):
    out = recorded.export(tmp_path / "out")
    assert (out / "standalone.cu").exists()
    (out / "kernel.cu").write_text("mine")
    finished.export(out, overwrite=True)
    assert not (out / "standalone.cu").exists()
    assert not (out / "kernels.cubin").exists()
    assert (out / "kernel.cu").read_text() == "mine"
    assert (out / "best.log").read_text()


def test_a_failed_export_leaves_nothing(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "g++ -lno-such-library")
    with pytest.raises(wb.UnavailableError, match="could not link"):
        finished.export(tmp_path / "new" / "out")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("name", ["main.cpp", "weight.npy"])
def test_a_failed_write_names_its_file(finished, tmp_path, monkeypatch, name):
    build = library.build

    def onto_a_full_disk(task, config, folder, scratch):
        (folder / name).symlink_to("/dev/full")
        return build(task, config, folder, scratch)

    monkeypatch.setattr(library, "build", onto_a_full_disk)
    with pytest.raises(wb.StorageError, match=f"Cannot write {tmp_path}/out/{name}: No space left"):
        finished.export(tmp_path / "out")
    assert contents(tmp_path) == {}


def test_a_templates_name_is_text_in_the_readme(tmp_path):
    def doubled():
        data = te.placeholder((8,), name="data")
        out = te.compute((8,), lambda i: data[i] * 2, name="out")
        autotvm.get_config().define_knob("unused", [0, 1])
        return te.create_schedule(out.op), [data, out]

    template = autotvm.template("<b>bold</b>\n# Heading `x` [a](b)")(doubled)
    run = wb.tune(template, "cpu", args=(), trials=1).wait()
    text = (run.export(tmp_path / "out") / "README.md").read_text()
    shown = r"&lt;b&gt;bold&lt;/b&gt;\\n\# Heading \`x\` \[a\](b)"
    assert text.splitlines()[0] == f"# {shown}"
    assert text.count("bold") == text.count(shown) == 2


def test_runs_that_cannot_be_exported_say_why(finished, tmp_path):
    unchecked = shutil.copytree(finished.folder, tmp_path / "unchecked")
    (unchecked / "events.jsonl").write_text("")
    unknown = shutil.copytree(finished.folder, tmp_path / "unknown")
    header = json.loads((unknown / "run.json").read_text())
    header["tasks"][0]["op"] = None
    (unknown / "run.json").write_text(json.dumps(header))
    playing = wb.replay(speed=1e-3)
    reasons = {
        ROOT / "tests/formats/1-survey": "a survey times nothing",
        ROOT / "tests/formats/2-model": "does not hold net; give it as model=",
        unchecked: "no best to export",
        unknown: "was tuned for is not known",
        playing: "still running",
        finished.best.number: "needs a run or its folder",
    }
    for run, reason in reasons.items():
        with pytest.raises(wb.InputError, match=reason):
            wb.export(run, tmp_path / "out")
    playing.stop()
    assert not (tmp_path / "out").exists()


def test_a_log_exports_though_it_names_no_architecture(recorded, tmp_path, capsys):
    line = recorded.header.backend.log_line(recorded.header, recorded.best)
    (log := tmp_path / "theirs.log").write_text(line.replace(" -arch=sm_90", ""))
    folder = wb.export(log, tmp_path / "out")
    assert "names no GPU architecture" in capsys.readouterr().err
    assert json.loads((folder / "best.log").read_text())["config"] == json.loads(line)["config"]


def test_the_command(finished, tmp_path, capsys):
    (out := tmp_path / "out").mkdir()
    line = ["export", str(finished.folder), "--out", str(out)]
    assert main([*line, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["files"] == sorted(contents(out))
    assert (found["config"], found["entry"]) == (finished.best.config.index, "default")
    assert main(line) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert main([*line, "--overwrite"]) == 0
    assert main(["export", str(tmp_path / "nothing"), "--out", str(tmp_path / "other")]) == 2
    assert "RUN: " in capsys.readouterr().err


def test_a_cuda_run_exports_and_loads_with_no_gpu(recorded, no_gpu, tmp_path):
    folder = recorded.export(tmp_path / "first").rename(tmp_path / AWKWARD)
    for status, out in (make(folder), script(folder)):
        assert status == 2
        assert "the library loads, but there is no usable NVIDIA GPU" in out
    source = (folder / "standalone.cu").read_text()
    once, each_call = source.split("void prepare(")[1].split("void compute(")
    assert "weight_transform" in once
    assert each_call.count("<<<") == len(recorded.best.kernel.launches)


FUSED = {"padding": 1, "bias": True, "relu": True}
ON_CUDA = {
    "case A": (CASE_A, "conv2d_nchw.cuda"),
    "Winograd": (wb.ops.conv2d("1x32x14x14", "32x32x3x3", **FUSED), "conv2d_nchw_winograd.cuda"),
    "tensor cores": (
        wb.ops.conv2d("16x7x7x32", "3x3x32x32", layout="NHWC", dtype="float16", **FUSED),
        "conv2d_nhwc_tensorcore.cuda",
    ),
    "ours, two kernels": (
        wb.ops.conv2d("1x32x14x14", "32x32x3x3", dtype="bfloat16", **FUSED),
        "conv2d_mma.workbench",
    ),
    "ours, wgmma": (
        wb.ops.dense("300x1000", "520x1000", dtype="float16", bias=True, gelu=True),
        "dense_wgmma.workbench",
    ),
    "padded tensor cores": (
        wb.ops.dense("4x64", "64x64", dtype="float16"),
        "dense_tensorcore.cuda",
    ),
    "int8": (
        wb.ops.conv2d("1x30x14x14", "32x30x3x3", dtype="int8", **FUSED),
        "conv2d_NCHWc_int8.cuda",
    ),
    "int8 tensor cores": (wb.ops.dense("32x64", "64x64", dtype="int8"), "dense_tensorcore.cuda"),
    "our fma": (wb.ops.conv2d("1x32x14x14", "32x32x3x3", **FUSED), "conv2d_fma.workbench"),
    "our mma": (wb.ops.dense("4x512", "64x512", dtype="float16", bias=True), "dense_mma.workbench"),
}


@needs_nvcc
@pytest.mark.parametrize(
    "case", ["padded tensor cores", "int8", "Winograd", "ours, two kernels", "ours, wgmma"]
)
def test_nvcc_compiles_the_standalone_source(case, tmp_path):
    op, name = ON_CUDA[case]
    task = wb.extract(op, "h200")[name]
    built = library.build(task, task.nearest_valid(0), tmp_path, tmp_path)
    for file, text in programs.texts(built, task.target).items():
        (tmp_path / file).write_text(text)
    status, out = make(tmp_path, "build/standalone-sm_90")
    assert status == 0, out
    timed = (tmp_path / "kernels.cubin").read_bytes()
    assert timed in (tmp_path / "library.so").read_bytes()
    assert timed in (tmp_path / "build/standalone-sm_90").read_bytes()
    body = (tmp_path / "standalone.cu").read_text().split("void compute(")[1].split("{", 1)[1]
    body = body.split("void launch(")[0]
    assert body.count("d_output") == 1  # Relay would also keep the larger, padded data there.


def test_the_timed_machine_code_is_linked_only_where_it_stands_for_the_source(recorded, tmp_path):
    folder = recorded.export(tmp_path / "out")
    source = (folder / "standalone.cu").read_text()

    def links_it(*settings, release="13.2", text=source):
        (folder / "standalone.cu").write_text(text)
        status, out = make(folder, "-n", "standalone", f"NVCC=echo release {release},", *settings)
        assert status == 0, out
        assert ("kernels.cubin" in out) != ("code=sm_" in out)
        return "kernels.cubin" in out

    assert links_it()
    assert links_it(text=source.replace("return 1;\n  }\n  sample", "return 3;\n  }\n  sample"))
    assert not links_it(text=source.replace("__syncthreads();", "", 1))
    assert not links_it("ARCH=sm_80")
    assert not links_it("NVCCFLAGS=-G")
    assert not links_it(release="12.4")


@pytest.mark.gpu
@needs_nvcc
@pytest.mark.parametrize("case", ON_CUDA)
def test_every_program_matches_numpy_on_a_gpu(case, tmp_path):
    op, name = ON_CUDA[case]
    run = wb.extract(op, "gpu")[name].tune(trials=16, seed=0, warm_start=False).wait()
    folder = run.export(tmp_path / "first").rename(tmp_path / AWKWARD)
    results = [make(folder), script(folder), make(folder, "standalone")]
    print(case, run.best, *results, sep="\n")
    for result in results:
        passes(result)
    assert "instructions of library.so" in results[-1][1]
    passes(anew := make(folder, "clean", "standalone", "NVCCFLAGS=-O3"))
    assert "compiled these kernels anew" in anew[1]
    spoil(folder / "expected_output.npy")
    for status, out in (make(folder), make(folder, "standalone")):
        assert status != 0
        assert "WRONG: 1 of" in out


@pytest.mark.gpu
@needs_nvcc
def test_the_program_says_so_where_the_card_cannot_run_the_linked_code(tmp_path):
    task = wb.extract(SMALL_CONV, "t4")["conv2d_nchw.cuda"]
    built = library.build(task, task.nearest_valid(0), tmp_path, tmp_path)
    for file, text in programs.texts(built, task.target).items():
        (tmp_path / file).write_text(text)
    passes(result := make(tmp_path, "standalone"))
    is_own_generation = cards.installed().cards[0].capability // 10 == 7
    assert ("The driver compiled these kernels" in result[1]) != is_own_generation


def test_a_log_that_spells_its_arguments_otherwise_than_relay_exports(finished, tmp_path):
    records = [json.loads(line) for line in finished.log.read_text().splitlines()]
    for record in records:
        record["input"][2][2:5] = 1, 1, 1
    (tmp_path / "by-hand.log").write_text("".join(json.dumps(one) + "\n" for one in records))
    folder = wb.export(tmp_path / "by-hand.log", tmp_path / "out")
    assert json.loads((folder / "best.log").read_text())["input"][2][2] == [1, 1]
