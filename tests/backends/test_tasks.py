import pytest
from support import CASE_B, python

import workbench as wb


def test_importing_is_light_and_tvm_stays_out_of_this_process():
    out, _ = python("""
        import sys, workbench as wb
        print(sorted({"numpy", "tvm", "plotly"} & set(sys.modules)))
        run = wb.extract(wb.ops.dense("4x16", "8x16"), "cpu")[0].tune(trials=2).wait()
        run.best.kernel.source
        print(sorted({"tvm", "plotly", "ipywidgets", "IPython"} & set(sys.modules)))
    """)
    assert out.split() == ["[]", "[]"]


def test_case_b_has_a_direct_and_a_winograd_task():
    tasks = wb.extract(CASE_B, "cuda -arch=sm_90")
    assert [(task.name, len(task.space), task.default) for task in tasks[:2]] == [
        ("conv2d_nchw.cuda", 844_800, True),
        ("conv2d_nchw_winograd.cuda", 462_000, False),
    ]
    assert tasks["conv2d_nchw_winograd.cuda"] is tasks[1]
    assert "tile_rc" in tasks[0]._repr_html_()
    assert "a loop of 512 output channels into 4" in tasks[0].space.knobs[0].meaning


def test_taking_the_list_for_a_task_is_explained():
    with pytest.raises(AttributeError, match=r"tasks\[0\]\.tune"):
        wb.extract(CASE_B, "h100").tune()


@pytest.mark.parametrize(
    "target", ["h100", "cpu", "llvm -mtriple=aarch64-linux-gnu -device=arm_cpu"]
)
def test_configs_are_numbered_as_autotvm_numbers_them(target):
    from tvm import autotvm

    for task in (one for one in wb.extract(CASE_B, target) if not one.is_ours):
        stock = autotvm.task.create(task.name, task.args, task.target.tvm).config_space
        assert len(stock) == len(task.space)
        for config in task.space.sample(20, seed=1):
            entity = stock.get(config.index).to_json_dict()["entity"]
            assert wb.Config({name: value for name, _, value in entity}) == config
            assert task.space.config(dict(config)).index == config.index


def test_a_config_can_be_given_with_its_splits_worked_out():
    space = wb.extract(CASE_B, "h100")[0].space
    config = space.config({**space[0], "tile_f": [16, 2, 16, 1]})
    assert config["tile_f"] == (-1, 2, 16, 1)
    for bad, words in [
        ({**space[0], "tile_f": [-1, 3, 1, 1]}, "tile_f cannot be"),
        ({"tile_g": 1}, "unknown knob"),
        ({}, "no value for the knob tile_f"),
        (844_800, "outside this space"),
        (-1, "outside this space"),
    ]:
        with pytest.raises(wb.InputError, match=words):
            space.config(bad)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("cdua", "Did you mean cuda"),
        ("", "is empty"),
        ("llvm -mcpu=skylake-avx513", "Did you mean skylake-avx512"),
        ("llvm -mtriple=nonsense", "does not know"),
        ("llvm -speed=11", "speed"),
        ("cuda -arch=sm_x", "sm_"),
    ],
)
def test_a_bad_target_is_named(target, words):
    with pytest.raises(wb.InputError, match=words) as caught:
        wb.extract(CASE_B, target)
    assert caught.value.field == "target"


def test_targets_that_tvm_would_misread_do_what_was_meant_and_say_so(capsys):
    assert wb.extract(CASE_B, "cuda")[0].target.arch != "sm_50"
    assert wb.extract(CASE_B, "llvm -mcpu=native")[0].target.option("mcpu") != "native"
    said = capsys.readouterr().err
    assert "sm_50" in said
    assert "-mcpu=native" in said


@pytest.mark.usefixtures("no_gpu")
def test_with_no_gpu_the_default_is_this_cpu_and_tuning_cuda_says_what_is_missing(runs_folder):
    assert wb.extract(CASE_B)[0].target.kind == "llvm"
    with pytest.raises(wb.InputError, match="name a card"):
        wb.extract(CASE_B, "gpu")
    with pytest.raises(wb.UnavailableError, match="needs an NVIDIA GPU"):
        wb.tune(CASE_B, "h100")
    assert not runs_folder.exists()


@pytest.mark.parametrize(
    ("op", "target", "field", "words"),
    [
        (wb.ops.dense("40000x40000", "45000x40000"), "t4", "weight", "the NVIDIA T4 has 16 GiB"),
        (wb.ops.conv2d("4096x512x2048x2048", "8x512x1x1"), "cpu", "data", "of memory"),
        (wb.ops.dense("65536x65536", "8x65536"), "cuda -arch=sm_80", "data", "elements"),
    ],
)
def test_tensors_beyond_the_device_are_refused(op, target, field, words):
    with pytest.raises(wb.InputError, match=words) as caught:
        wb.extract(op, target)
    assert caught.value.field == field


def test_an_error_inside_extraction_is_not_an_empty_list():
    depthwise = wb.ops.conv2d("1x8x8x8", "16x4x3x3", groups=2)
    with pytest.raises(wb.WorkbenchError, match=r"TVM (cannot lower|has no tunable template)"):
        wb.extract(depthwise, "opencl -device=mali")


@pytest.mark.parametrize("arch", ["sm_75", "sm_120"])
def test_tensor_cores_follow_the_target_and_the_shape(arch):
    def names(rows):
        op = wb.ops.dense((rows, 64), (64, 64), "float16")
        return [task.name for task in wb.extract(op, f"cuda -arch={arch}")]

    assert "dense_tensorcore.cuda" in names(16)
    assert "dense_tensorcore.cuda" not in names(1)
