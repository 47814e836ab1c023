import math
import os
import random
import subprocess

import pytest

import workbench as wb
from workbench.backends.autotvm.task import AutoTvmTask
from workbench.cuda import cards, driver, nvrtc, toolkit
from workbench.cuda.cards import Card, Driver
from workbench.kernels.occupancy import occupancy, waves
from workbench.runs import explanations
from workbench.targets import Target
from workbench.targets.architectures import ARCHITECTURES, architecture
from workbench.targets.presets import PRESETS
from workbench.targets.specs import roofline, spec_for
from workbench.tasks import target_resolver

RESOURCES = ("threads", "registers", "shared memory", "blocks")
INT_MAX = 2**31 - 1

# Reads a device and a kernel from each line, and prints what NVIDIA's calculator makes of them.
CALCULATOR = """
#include <cuda_occupancy.h>
#include <iostream>
int main() {
  cudaOccDeviceProp d;
  cudaOccFuncAttributes f;
  cudaOccDeviceState state;
  cudaOccResult r;
  d.maxThreadsPerBlock = f.maxThreadsPerBlock = 1024;
  d.regsPerMultiprocessor = 65536;
  d.sharedMemPerBlock = 49152;
  d.warpSize = 32;
  d.numSms = f.numBlockBarriers = 1;
  f.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  int threads, dynamic;
  while (std::cin >> d.computeMajor >> d.computeMinor >> d.maxThreadsPerMultiprocessor
         >> d.regsPerBlock >> d.sharedMemPerMultiprocessor >> d.reservedSharedMemPerBlock
         >> d.sharedMemPerBlockOptin >> threads >> f.numRegs >> dynamic) {
    f.maxDynamicSharedSizeBytes = d.sharedMemPerBlockOptin;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&r, &d, &f, &state, threads, dynamic)) return 1;
    std::cout << r.activeBlocksPerMultiprocessor << ' ' << r.blockLimitWarps << ' '
              << r.blockLimitRegs << ' ' << r.blockLimitSharedMem << ' '
              << r.blockLimitBlocks << std::endl;
  }
}
"""


def cuda(label, arch="sm_90"):
    return Target(f"cuda -arch={arch}", "cuda", label)


def card(name, capability=90, multiprocessors=132):
    return Card(0, name, capability, 2**36, multiprocessors, 1_500_000, 2_000_000, 4096)


@pytest.fixture
def install(monkeypatch):
    """Sets this machine's cards. At first it has none."""

    def install(*present):
        monkeypatch.setattr(cards, "installed", lambda: Driver(13, present))

    install()
    return install


@pytest.fixture(scope="module")
def calculator(tmp_path_factory):
    program = tmp_path_factory.mktemp("calculator") / "calculator"
    includes = [f"-I{folder}" for folder in toolkit.discover()[0].includes]
    command = [os.environ.get("CXX", "g++"), "-xc++", "-", *includes, "-o", program]
    subprocess.run(command, input=CALCULATOR, text=True, check=True)
    return program


@pytest.mark.parametrize("capability", ARCHITECTURES)
def test_occupancy_is_that_of_nvidias_calculator(calculator, capability):
    sm, draw = ARCHITECTURES[capability], random.Random(capability)
    most = sm.shared_bytes_per_block
    kernels = [
        (
            draw.choice([draw.randint(1, 128), draw.randint(1, 1100), 32 * draw.randint(1, 32)]),
            draw.randint(0, draw.choice([40, 80, 255])),
            draw.choice([0, draw.randint(1, 8000), draw.randint(1, most), most, most + 1]),
        )
        for _ in range(4000)
    ]
    device = (*divmod(capability, 10), sm.warps * 32, sm.registers_per_block)
    device += (sm.shared_bytes, sm.reserved_shared_bytes, most)
    lines = "\n".join(" ".join(map(str, device + kernel)) for kernel in kernels)
    done = subprocess.run(calculator, input=lines, capture_output=True, text=True, check=True)
    limiters = set()
    for kernel, answer in zip(kernels, done.stdout.splitlines(), strict=True):
        blocks, *limits = map(int, answer.split())
        theirs = dict(zip(RESOURCES, limits, strict=True))
        allowed = {name: theirs["blocks"] if n == INT_MAX else n for name, n in theirs.items()}
        ours = occupancy(f"sm_{capability}", *kernel)
        assert (ours.blocks, ours.allowed) == (blocks, allowed), kernel
        assert ours.limited_by == tuple(name for name in RESOURCES if theirs[name] == blocks)
        limiters.add(ours.limited_by)
    assert limiters >= {(name,) for name in RESOURCES}


def test_the_compilers_report_leaves_out_the_drivers_shared_memory():
    source = """extern "C" __global__ void k(float* x) {
        __shared__ float s[1000];
        s[threadIdx.x] = x[0]; __syncthreads(); x[threadIdx.x] = s[5];
    }"""
    compiled = nvrtc.compile_source(toolkit.discover()[0], source, "sm_90")
    assert nvrtc.resources(compiled.log)["k"][1] == 4000


def test_warps_share_and_waves(install):
    found = occupancy("sm_90a", 250, 96, 0)
    assert (found.blocks, found.warps, found.most_warps, found.share) == (2, 16, 64, 0.25)
    h100 = spec_for(cuda("NVIDIA H100"))
    assert waves(396, found, h100) == 1.5
    assert waves(396, occupancy("sm_90", 2048, 32, 0), h100) == math.inf


@pytest.mark.parametrize("arch", ["sm_35", "sm_91", "gfx90a", ""])
def test_an_unknown_architecture_has_no_occupancy(arch):
    assert occupancy(arch, 128, 32, 0) is None


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="at least one thread"):
        occupancy("sm_90", 0, 32, 0)
    with pytest.raises(wb.InputError, match="Did you mean registers"):
        occupancy("sm_90", 32, 32, 0).explain("register")


@pytest.mark.parametrize(
    ("kernel", "resource", "words"),
    [
        (("sm_90", 256, 96, 0), "registers", "× 256 threads take 24,576 of the SM's 65,536, so 2"),
        (("sm_90", 100, 33, 0), "registers", "rounded up to 40 × 128, take 5,120"),
        (("sm_90", 32, 168, 0), "registers", "so 12 blocks fit"),
        (("sm_90", 32, 136, 0), "registers", "room for only 3 whole warps, so 12 blocks fit"),
        (("sm_90", 1024, 72, 0), "registers", "73,728 of the 65,536 that a block may have"),
        (("sm_86", 1000, 32, 0), "threads", "32 of the SM's 48 warps, so 1 block fits"),
        (("sm_90", 2048, 32, 0), "threads", "2,048 threads of the 1,024 allowed, so no block"),
        (
            ("sm_90", 64, 32, 40_000),
            "shared memory",
            "1,024 for the driver, rounded up, take 41,088",
        ),
        (("sm_75", 64, 32, 0), "shared memory", "no shared memory"),
        (("sm_89", 32, 32, 0), "blocks", "at most 24 blocks"),
    ],
)
def test_each_limit_is_explained_with_its_numbers(kernel, resource, words):
    assert words in occupancy(*kernel).explain(resource)


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_resolves_to_figures_that_fit_together(install, name):
    target = target_resolver.resolve(PRESETS[name].label)
    assert target_resolver.name_of(target) == name
    spec = spec_for(target)
    assert (spec.name, spec.arch) == (target.label, target.arch)
    lanes = spec.multiprocessors * architecture(spec.arch).float32_lanes
    assert 1.3e9 < spec.peak("float32", False) / 2 / lanes < 2.7e9  # The clock that it implies.
    # A sparse rate taken for a dense one would double one of these.
    doubled = pytest.approx(2 * spec.peak("float16", True), rel=0.02)
    assert spec.peak("int8", True) == (None if spec.arch == "sm_70" else doubled)
    assert spec.peak("float16", True) / spec.peak("float16", False) < (
        7.5 if spec.arch == "sm_90" else 4.1
    )


def test_derived_peaks_are_those_that_nvidia_states(install):
    for label, dtype, tensor_cores, stated in [
        ("NVIDIA RTX 4090", "float32", False, 82.6),
        ("NVIDIA RTX 4090", "float16", True, 330.3),
        ("NVIDIA RTX 4090", "int8", True, 660.6),
        ("NVIDIA RTX 3090", "float16", True, 142),
        ("NVIDIA A100", "float16", False, 78),
        ("NVIDIA H100", "float16", False, 133.8),
    ]:
        peak = spec_for(cuda(label)).peak(dtype, tensor_cores)
        assert peak == pytest.approx(stated * 1e12, rel=0.005), (label, dtype)


@pytest.mark.parametrize(
    ("card", "options", "stated"),
    [
        ("rtx4090", {"dtype": "float16"}, 165.2),
        ("rtx4090", {"dtype": "float16", "accumulator": "float16"}, 330.3),
        ("rtx4090", {"dtype": "bfloat16"}, 165.2),
        ("rtx4090", {"precision": "tf32"}, 82.6),
        ("rtx3090", {"dtype": "float16", "accumulator": "float32"}, 71),
        ("rtx5090", {"dtype": "bfloat16"}, 209.5),
        ("a100", {"dtype": "float16"}, 312),
        ("a100", {"precision": "tf32"}, 156),
        ("a100", {}, 156 / 3),
        ("l40", {"precision": "tf32"}, 90.5),
    ],
)
def test_the_roof_of_tensor_cores_follows_the_type_and_the_sums(install, card, options, stated):
    op = wb.ops.dense("64x64", "64x64", **options)
    target = cuda(PRESETS[card].label)
    task = AutoTvmTask("dense_mma.workbench", op, target, wb.Space(()), op.flop, ())
    roof = explanations.roof_of(task, spec_for(target))
    assert roof.peak == pytest.approx(stated * 1e12, rel=0.005)


def test_float32_sums_without_tensor_cores_run_at_float32s_rate(install):
    a100 = spec_for(cuda("NVIDIA A100"))
    assert a100.peak("float16", False, "float32") == a100.peak("bfloat16", False) == 19.5e12
    assert spec_for(cuda("NVIDIA T4")).peak("bfloat16", True) is None


@pytest.mark.parametrize(
    ("device", "name"),
    [
        ("NVIDIA H200", "NVIDIA H200"),
        ("NVIDIA H100 80GB HBM3 #1", "NVIDIA H100"),
        ("Tesla T4", "NVIDIA T4"),
        ("Tesla V100-SXM2-16GB", "NVIDIA V100"),
        ("NVIDIA GeForce RTX 4090", "NVIDIA RTX 4090"),
        ("GeForce RTX 3060 Ti", "NVIDIA RTX 3060 Ti"),
        ("NVIDIA H100 PCIe", None),
        ("NVIDIA H200 NVL", None),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", None),
        ("NVIDIA A100-SXM4-40GB", None),
        ("NVIDIA A10G", None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
    ],
)
def test_a_time_belongs_to_its_device_and_not_to_the_target(install, device, name):
    assert getattr(spec_for(cuda("NVIDIA H100"), device), "name", None) == name


def test_the_local_card_is_read_from_the_driver(install):
    install(card("NVIDIA H100 PCIe", multiprocessors=100))
    spec = spec_for(cuda("NVIDIA H100 PCIe"))
    assert (spec.multiprocessors, spec.bytes_per_second, spec.origin) == (100, 2048e9, "the device")
    assert (spec.peak("float32", False), spec.peak("float16", True)) == (38.4e12, None)
    assert spec == spec_for(cuda("cuda -arch=sm_90"))
    assert spec == spec_for(cuda("NVIDIA H200"), "NVIDIA H100 PCIe #1")
    assert spec_for(cuda("NVIDIA H100")).multiprocessors == 132
    assert spec_for(cuda("NVIDIA H100 NVL")) is None  # From a run that was made elsewhere.
    assert spec_for(cuda("cuda -arch=sm_86", "sm_86")) is None
    assert spec_for(Target("llvm", "llvm", "llvm")) is None


def test_a_preset_fills_in_what_the_driver_does_not_tell(install):
    published = spec_for(cuda("NVIDIA H200"))
    install(card("NVIDIA H200"))
    read = spec_for(cuda("NVIDIA H200"))
    assert read.bytes_per_second == 2048e9
    assert read.peak("int8", True) == published.peak("int8", True)
    install(Card(0, "NVIDIA H200", 90, 2**37))
    assert spec_for(cuda("NVIDIA H200")) == published


def test_an_attribute_that_the_driver_refuses_does_not_lose_the_card(monkeypatch):
    answers = {75: 7, 76: 5, driver.ATTRIBUTES["multiprocessors"]: 40}

    def call(function, result=None, *arguments):
        if function == "cuDeviceGetCount":
            result._obj.value = 1
        elif function == "cuDeviceGetAttribute":
            if arguments[0] not in answers:
                raise driver.DriverError("CUDA_ERROR_INVALID_VALUE")
            result._obj.value = answers[arguments[0]]

    monkeypatch.setattr(driver, "call", call)
    (found,) = (Card(**fields) for fields in driver.survey()["cards"])
    assert (found.capability, found.multiprocessors, found.clock_khz) == (75, 40, None)


def test_the_roofline_is_the_lower_of_two_roofs(install):
    t4 = spec_for(cuda("NVIDIA T4"))
    lean, dense = (roofline(t4, flop, 1e6, "float32", False) for flop in (2e6, 2e8))
    assert (lean.intensity, lean.bound, lean.ceiling) == (2, "memory", 640e9)
    assert (dense.bound, dense.ceiling) == ("compute", pytest.approx(8.1e12))
    assert dense.ridge == pytest.approx(8100 / 320)
    assert roofline(t4, 2e8, 1e6, "float16", True).bound == "memory"
    assert roofline(t4, 2e8, 1e6, "int8", False) is None
    assert roofline(t4, 2e8, 0, "float32", False) is None
