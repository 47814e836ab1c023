"""Targets by name and by string, and the kernels of those that cannot run here."""

import json
import random
import re

import pytest

import workbench as wb
from workbench import notices
from workbench.backends.autotvm.task import AutoTvmTask
from workbench.engine import client
from workbench.targets import device, limits, named
from workbench.tasks import target_resolver, target_strings

CONV = wb.ops.conv2d("1x16x14x14", "32x16x3x3", padding=1)
INT8_DENSE = wb.ops.dense("32x128", "32x128", "int8")
ARM64 = "aarch64-linux-gnu"


def resolved(given):
    said = []
    with notices.sent_to(said.append):
        return target_resolver.resolve(given), " ".join(said)


@pytest.mark.parametrize(
    ("name", "spellings", "family", "feature", "template"),
    [
        ("avx2", ["AVX2", "x86 avx2"], "x86", "avx2", "NCHWc.x86"),
        ("avx512", ["AVX-512", "avx_512"], "x86", "avx512bw", "NCHWc.x86"),
        ("raspberry-pi-3", ["rpi3", "rasp3b", "Pi 3B+"], "arm", "neon", "pack.arm_cpu"),
        ("raspberry-pi-4", ["RPi4", "Raspberry Pi"], "arm", "neon", "pack.arm_cpu"),
        ("raspberry-pi-5", ["raspberry_pi_5"], "arm", "dotprod", "pack.arm_cpu"),
        ("graviton2", ["Graviton", "AWS Graviton 2"], "arm", "dotprod", "pack.arm_cpu"),
        ("graviton3", ["graviton-3"], "arm", "i8mm", "pack.arm_cpu"),
        ("mali", ["Mali"], "mali", None, "pack.mali"),
        ("opencl", [" OpenCL "], "opencl", None, "nchw.cuda"),
    ],
)
def test_a_named_target_has_its_instructions_and_templates(
    name, spellings, family, feature, template
):
    target, said = resolved(name)
    assert (target.family, target_resolver.name_of(target), said) == (family, name, "")
    assert feature is None or feature in target.features
    assert {target_resolver.resolve(one) for one in [*spellings, target.label]} == {target}
    assert target_resolver.resolve(target.tvm).tvm == target.tvm
    assert wb.extract(CONV, name)[0].name.endswith(template)


def test_the_boards_are_tvms_own():
    import tvm

    assert target_resolver.resolve("rpi4").tvm == str(tvm.target.arm_cpu("rasp4b64"))
    target, said = resolved(tvm.target.arm_cpu("rasp3b"))
    assert target_resolver.resolve("rpi3").tvm == target.tvm
    assert "soft-float" in said


@pytest.mark.parametrize(
    ("given", "meant", "words"),
    [
        (
            "llvm -device=arm_cpu -target=armv7l-linux-gnueabihf -mattr=+neon",
            "llvm -device=arm_cpu -mtriple=armv7l-linux-gnueabihf -mattr=+neon -mfloat-abi=hard",
            "-target is now -mtriple",
        ),
        ("llvm --system-lib -runtime=c -link-params -mcpu=znver2", "llvm -mcpu=znver2", "runtime"),
        ("llvm -march=Haswell", "llvm -mcpu=haswell", "-march"),
        (
            "llvm -march=armv8.2-a+dotprod+fp16",
            f"llvm -mtriple={ARM64} -mattr=+v8.2a,+dotprod,+fullfp16",
            "-march",
        ),
        ("llvm -mattr=avx2 -mattr=+fma", "llvm -mattr=+avx2,+fma", "+avx2,+fma"),
        ("llvm -mcpu=cortex-a53", f"llvm -mcpu=cortex-a53 -mtriple={ARM64}", "no -mtriple"),
        ("llvm -mcpu=core-avx2 -libs=mkl", "llvm -mcpu=core-avx2", "without mkl"),
        ("cuda -arch=80", "cuda -arch=sm_80", "sm_80"),
        ("cuda --arch compute_86 -libs=cudnn,cublas", "cuda -arch=sm_86", "cudnn or cublas"),
        ("cuda -model=t4", "cuda -model=t4 -arch=sm_75", "sm_50"),
        ("cuda -model=1080ti", "cuda -model=1080ti -arch=sm_61", "sm_50"),
        ("cuda -model=titanx", "cuda -model=titanx -arch=sm_61", "sm_50"),
        ("cuda -model=tx2", "cuda -model=tx2 -arch=sm_62", "sm_50"),
        ("cuda -model=3090", "cuda -model=3090 -arch=sm_86", "sm_50"),
        ("cuda -model=k80", "cuda -model=k80 -arch=sm_50", "the k80's sm_37"),
        ("GTX 1080 Ti", "nvidia/gtx1080ti", ""),
        ("Tesla V100-SXM2-16GB", "cuda -arch=sm_70", ""),
        ("llvm -mcpu=apple-m1", "llvm -mcpu=apple-a14 -mtriple=arm64-apple-darwin", "apple-a14"),
        (
            f"opencl -device=mali -target={ARM64}",
            f"opencl -device=mali -host='llvm -mtriple={ARM64}'",
            "belongs to the host",
        ),
        ("llvm", "llvm", "without AVX"),
        ("llvm -mtriple=arm-linux-gnueabi", "llvm -mtriple=arm-linux-gnueabi", "+neon"),
        (f"llvm -mtriple={ARM64}", f"llvm -keys=arm_cpu,cpu -mtriple={ARM64}", ""),
        ("target = \u201cllvm \u2013mcpu=core-avx2\u201d\n", "llvm -mcpu=core-avx2", ""),
        ("tvm.target.Target('cuda -arch sm_80')", "cuda -arch=sm_80", ""),
        (
            "bifrost -model=g72 -host=rpi4",
            f"opencl -device=bifrost -model=g72 -host='{named.NAMED['raspberry-pi-4'].tvm}'",
            "",
        ),
        ("aws/cpu/c5.large", "aws/cpu/c5.large", ""),
        ("nvidia/nvidia-a100", "nvidia/nvidia-a100", ""),
        ({"kind": "llvm", "mattr": ["+avx2"]}, "llvm -mattr=+avx2", ""),
    ],
)
def test_a_string_does_what_was_meant_and_says_so(given, meant, words):
    target, said = resolved(given)
    assert target.tvm == client.relay.parse_target(meant)[0]
    assert words in said
    assert bool(said) == bool(words)


@pytest.mark.parametrize("given", ["llvm -mcpu=NATIVE", "LLVM --march native"])
def test_native_is_this_processor(given):
    target, said = resolved(given)
    assert target.tvm == target_resolver.resolve("cpu").tvm
    assert "-mcpu=native" in said


def test_a_mac_is_built_for_as_its_own_processor(monkeypatch):
    mac = target_strings._tvm() | {"mcpu": "apple-m2", "triple": "arm64-apple-darwin24.0.0"}
    monkeypatch.setattr(target_strings, "_tvm", lambda: mac)
    monkeypatch.setattr(target_strings.host, "lacking", lambda features: [])
    assert "dotprod" in target_strings.parsed(target_strings.this_cpu.__wrapped__()).features


def test_a_host_survives_every_form_and_storage():
    import tvm

    stock = tvm.target.Target("cuda -arch=sm_87", host=f"llvm -mtriple={ARM64}")
    as_json = {"kind": "cuda", "arch": "sm_87", "host": {"kind": "llvm", "mtriple": ARM64}}
    for given in (stock, json.dumps(as_json), "nvidia/jetson-orin-nano"):
        target = target_resolver.resolve(given)
        assert (target.arch, target.triple, target.option("mtriple")) == ("sm_87", ARM64, None)
    stored = json.loads(json.dumps(wb.extract(CONV, "mali")[0].to_dict()))
    assert AutoTvmTask.from_dict(stored).target.machine == "aarch64"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("Raspberry Pi 6", "Did you mean raspberry-pi"),
        ("nvidia/nvidia-a10000", "unknown TVM tag"),
        ("nvidia/geforce-gtx-480", "start at sm_50"),
        ("llvm -mtriple=riscv64-linux-gnu", "This build has .*aarch64"),
        ("llvm -mattr=+avx3", "no -mattr called 'avx3'"),
        ("llvm -mcpu", "-mcpu has no value"),
        ("llvm -mpcu=haswell", "Did you mean mcpu"),
        ("llvm -mcpu=haswell -mcpu=znver2", "given twice"),
        ("llvm -mcpu=haswell fast", "'fast' is no option"),
        ("llvm -mtriple=armv7l-linux-gnueabihf -mcpu=native", "the triple is for armv7l"),
        ("llvm -model='pi", "stray quote"),
        ("opencl -host=cuda", "must be a processor"),
        ('{"kind": "llvm"', "JSON"),
        ('{"mcpu": "haswell"}', "needs a kind"),
    ],
)
def test_a_string_that_cannot_be_mended_names_the_cause(given, words):
    with pytest.raises(wb.InputError, match=words) as caught:
        target_resolver.resolve(given)
    assert caught.value.field == "target"


def test_order_dashes_spacing_and_quotes_never_change_a_target():
    draw = random.Random(0)
    options = {"mtriple": ARM64, "mcpu": "cortex-a76", "mattr": "+neon,+crc", "num-cores": "4"}
    wanted = target_resolver.resolve({"kind": "llvm", **options}).tvm
    assert all(f"-{name}={value}" in wanted for name, value in options.items())
    for _ in range(40):
        words = [
            draw.choice(["-", "--", "\u2013"])
            + draw.choice([name, name.upper(), name.replace("-", "_").replace("mtriple", "target")])
            + draw.choice(["=", " ", " = "])
            + draw.choice([value, f'"{value}"', value.replace(",", ", ")])
            for name, value in draw.sample(sorted(options.items()), len(options))
        ]
        quote = draw.choice(["", "'", "`"])
        text = quote + draw.choice([" ", "\t ", " \\\n", "\u00a0"]).join(["llvm", *words]) + quote
        assert resolved(text)[0].tvm == wanted, text


def test_a_damaged_string_is_a_target_or_an_input_error():
    draw, refused = random.Random(1), 0
    sound = [entry.tvm for entry in named.NAMED.values()] + ['{"kind": "cuda", "arch": "sm_80"}']
    for _ in range(60):
        text = draw.choice(sound)
        at = draw.randrange(len(text))
        text = text[:at] + draw.choice(["", *"'\"=-, \\{\0é"]) + text[at + draw.randrange(4) :]
        try:
            target = resolved(text)[0]
        except wb.InputError:
            refused += 1
        else:
            assert resolved(target.tvm)[0].tvm == target.tvm, text
    assert 0 < refused < 60


@pytest.mark.parametrize(
    "options",
    [
        "-mcpu=cascadelake",
        "-mcpu=sapphirerapids",
        "-mcpu=alderlake",
        "-mcpu=znver4",
        "-mcpu=skylake-avx512 -mattr=+avx512vnni",
    ],
)
def test_int8_uses_vnni_and_avoids_amx(options, capsys):
    target = f"llvm -mtriple={named.X86} {options}"
    conv = wb.extract(wb.ops.conv2d("1x64x8x8", "32x64x1x1", dtype="int8"), target)[0]
    assert "vpdpbusd" in conv.kernel().source
    assert "tdpb" not in wb.extract(INT8_DENSE, target)[0].kernel().source
    assert ("AMX" in capsys.readouterr().err) == ("sapphirerapids" in options)


def test_graviton3_keeps_its_integer_instructions_and_loses_sve_for_floats(capsys):
    def tasks(dtype, **fields):
        op = wb.ops.conv2d("1x8x8x16", "3x3x16x16", padding=1, layout="NHWC", dtype=dtype, **fields)
        return wb.extract(op, "graviton3")

    quantized = tasks("int8")
    assert "smmla" in quantized["conv2d_NHWC_quantized_interleaved.arm_cpu"].kernel().source
    assert not capsys.readouterr().err
    for task in tasks("float16", accumulator="float16"):
        assert "sve" not in task.target.features
        assert re.search(r"fm(la|add)\s+(v\d+\.[48]h|h\d)", task.kernel().source)
    assert "SVE" in capsys.readouterr().err


def test_opencl_launches_agree_with_the_source():
    task = wb.extract(CONV, "opencl -max_num_threads=256 -max_shared_memory_per_block=16384")[0]
    kernels = [task.kernel(config, check=False) for config in task.space.sample(5, seed=0)]
    for kernel in kernels:
        (launch,) = kernel.launches
        declared = re.findall(r"__local (?:float|float(\d+)) \w+\[(\d+)\]", kernel.source)
        assert launch.shared_bytes == sum(4 * int(lanes or 1) * int(n) for lanes, n in declared) > 0
        for axis, size, groups in zip("xyz", launch.block, launch.grid, strict=True):
            assert f'T.launch_thread("threadIdx.{axis}", {size})' in kernel.tir
            assert f'T.launch_thread("blockIdx.{axis}", {groups})' in kernel.tir
        assert bool(kernel.problem) == (launch.threads > 256 or launch.shared_bytes > 16384)
        assert launch.occupancy is None
        assert "work-item" in kernel._repr_html_()


def test_compiling_an_opencl_config_for_its_figures_agrees_with_its_kernel():
    task, states = wb.extract(CONV, "opencl -max_num_threads=16")[0], set()
    for config in task.space.sample(6, seed=0):
        built = client.relay.build_kernel(task.for_engine(), config, None, 60)
        kernel = task.kernel(config, check=False)
        states.add(built.state)
        assert built.reason == kernel.problem
        assert kernel.problem or built.figures["shared_bytes"] == kernel.main_launch.shared_bytes
    assert states == {"compiled", "invalid"}


def test_of_malis_launches_the_main_one_does_the_sum():
    tasks = wb.extract(CONV, "mali")
    for task, tensor in zip(tasks, ("conv", "M"), strict=True):
        kernel = task.kernel()
        text = kernel.source.rsplit(f"__kernel void {kernel.main_launch.name}(", 1)[1]
        assert re.search(rf"\b{tensor}\b", text.split("__kernel")[0])
        assert kernel.main_launch is not kernel.launches[0]


def test_a_work_group_is_held_to_the_targets_limit():
    task = wb.extract(CONV, "opencl -max_num_threads=256")[0]
    wide = {"tile_f": [-1, 1, 8, 1], "tile_y": [-1, 1, 7, 1], "tile_x": [-1, 1, 7, 1]}
    config = task.space.config({**task.space[0], **wide})
    with pytest.raises(wb.InvalidConfigError, match=r"392 work-items .* allows 256"):
        task.kernel(config)
    assert task.kernel(task.nearest_valid(config)).main_launch.threads <= 256
    roomy = wb.extract(CONV, "opencl -max_num_threads=512")[0]
    assert roomy.kernel(config.index).main_launch.global_size == (14, 14, 32)
    tight = wb.extract(CONV, "opencl -max_num_threads=512 -max_shared_memory_per_block=64")[0]
    with pytest.raises(wb.InvalidConfigError, match="bytes of local memory"):
        tight.kernel(config.index)
    assert limits.of(target_resolver.resolve("apple/m1-gpu")).threads == 1024


@pytest.mark.parametrize(
    ("target", "language", "words"),
    [
        ("mali", "opencl", "__kernel"),
        ("intel_graphics", "opencl", "__kernel"),
        ("metal", "metal", "kernel void"),
        ("webgpu", "tir", "blockIdx.z"),
        ("nvptx", "tir", "launch_thread"),
        ("c", "c", "TVM_DLL"),
        ("vulkan", "tir", "launch_thread"),
        ("rocm", "tir", "launch_thread"),
    ],
)
def test_other_kinds_give_source_or_else_tir_with_a_note(target, language, words):
    kernel = wb.extract(CONV, target)[0].kernel()
    assert kernel.languages[0] == language
    assert words in kernel.source
    assert bool(kernel.note) == (language == "tir")
    assert bool(kernel.launches) == (target != "c")
    assert kernel._repr_html_()


@pytest.mark.parametrize("target", ["raspberry-pi-3", "mali", "nvidia/jetson-orin-nano"])
def test_tuning_for_another_machine_says_what_can_be_done(target, runs_folder, monkeypatch):
    monkeypatch.setattr(device.platform, "machine", lambda: "x86_64")
    with pytest.raises(wb.UnavailableError, match=r"build a file for the device.*--tracker.*here"):
        wb.tune(CONV, target)
    assert not runs_folder.exists()


def test_a_mali_space_can_be_surveyed():
    run = wb.extract(wb.ops.dense("16x64", "64x64"), "mali")[0].survey(6, seed=0).wait()
    assert (run.state, len(run.trials)) == ("finished", 6)
    assert all(trial.figures["threads"] > 0 for trial in run.trials)
    assert "Arm Mali GPU" in wb.charts.survey(run).layout.title.text
