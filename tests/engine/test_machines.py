"""Choices that depend on the machine, tested as logic for the machines that are not at hand."""

import sys
from pathlib import Path

import pytest

import workbench as wb
from workbench.cuda import cards, toolkit
from workbench.cuda.cards import Card, Driver
from workbench.engine.interpreters import RELAY
from workbench.targets import device, host
from workbench.targets.target import Target

H100, V100 = Card(0, "H100", 90, 2**36), Card(0, "V100", 70, 2**34)


def lay_out(root, files):
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.fixture
def both(tmp_path, monkeypatch):
    """NVIDIA's packages for CUDA 13 and for CUDA 12, laid out as pip installs them."""
    headers = ["include/cuda.h", "include/cuda_runtime.h"]
    new = [*headers, "include/crt/host_config.h", "lib/libnvrtc.so.13", "lib/libcudart.so.13"]
    lay_out(tmp_path / "nvidia/cu13", new)
    lay_out(tmp_path / "nvidia/cuda_runtime", [*headers, "lib/libcudart.so.12"])
    lay_out(tmp_path / "nvidia/cuda_nvrtc", ["lib/libnvrtc.so.12"])
    lay_out(tmp_path / "nvidia/cuda_nvcc", ["include/crt/host_config.h"])
    known = {".12": (50, 70, 90), ".13": (75, 90, 120)}
    monkeypatch.setattr(toolkit, "_capabilities_of", lambda nvrtc: known[nvrtc.suffix])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path)])
        patch.setattr(toolkit, "_system_roots", list)
        return toolkit.discover()


@pytest.mark.parametrize(
    ("driver", "capability", "major"),
    [
        (Driver(13, (H100,)), 90, 13),
        (Driver(12, (H100,)), 90, 12),
        (Driver(13, (V100,)), 70, 12),
        (Driver(), 90, 13),
    ],
)
def test_the_toolkit_fits_the_driver_and_the_card(both, driver, capability, major):
    assert toolkit.for_compiling(both, driver, capability).major == major
    assert toolkit.for_bridge(both, driver).major == major
    assert toolkit.needs_cuda12(driver) == (major == 12)
    assert toolkit.obstacle(both, driver, capability) is None


def test_an_old_driver_with_cuda_13_alone_can_explore_and_is_told_how_to_tune(both):
    driver = Driver(12, (H100,))
    assert toolkit.for_bridge(both[:1], driver).major == 13
    assert "-cu12" in toolkit.obstacle(both[:1], driver, 90)
    assert "525" in toolkit.obstacle(both, Driver(11, (H100,)), 90)


def test_a_system_toolkit_is_found_through_cuda_home(tmp_path, monkeypatch):
    lay_out(tmp_path, ["lib64/libnvrtc.so.12", "lib64/libcudart.so.12", "include/cuda.h"])
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    found = next(one for one in toolkit.discover() if Path(one.origin) == tmp_path)
    assert found.major == 12
    assert not found.compiles_for(53)  # Its NVRTC is an empty file.
    assert not found.builds_bridge


def test_macos_has_no_cuda_and_tunes_on_its_own_processor(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(device.platform, "machine", lambda: "arm64")
    monkeypatch.setattr(host, "_read", lambda path: "")
    assert "Linux and WSL2 only" in toolkit.remedy(Driver())
    apple = Target("llvm -mtriple=arm64-apple-darwin -mcpu=apple-m2", "llvm", "M2", None, ("neon",))
    assert device.local_devices(apple)[0].kind == "cpu"


def test_a_processor_is_not_given_code_that_it_cannot_run(monkeypatch):
    monkeypatch.setattr(device.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(host, "_cpuinfo", lambda key: "avx avx2 fma")
    with pytest.raises(wb.UnavailableError, match="avx512f, which this processor lacks"):
        device.local_devices(Target("llvm", "llvm", "", None, ("avx2", "avx512f")))
    with pytest.raises(wb.UnavailableError, match="for aarch64"):
        device.local_devices(Target("llvm -mtriple=aarch64-linux-gnu", "llvm", ""))


def test_the_named_gpus_are_the_ones_used(both, monkeypatch):
    present = (
        Card(0, "A100", 80, 1),
        *(Card(i, "H100", 90, 1) for i in (1, 2)),
        Card(3, "H200", 90, 1),
    )
    monkeypatch.setattr(cards, "installed", lambda: Driver(13, present))
    monkeypatch.setattr(toolkit, "discover", lambda: both)

    def ordinals(gpus, arch="sm_90"):
        target = Target(f"cuda -arch={arch}", "cuda", "")
        return [found.ordinal for found in device.local_devices(target, gpus)]

    assert ordinals(None) == [1]
    assert ordinals([2, 1, 2]) == [2, 1]
    for gpus, words in (([4], "3 .H200."), ([], "one or more"), ([1, 3], "different models")):
        with pytest.raises(wb.InputError, match=words):
            ordinals(gpus)
    with pytest.raises(wb.UnavailableError, match="A100 here is sm_80"):
        ordinals([0])
    with pytest.raises(wb.UnavailableError, match="built for sm_86"):
        ordinals(None, "sm_86")


def test_every_device_gets_a_runner_and_shares_the_work(conv_task):
    from workbench.engine.measurer import Measurer

    measurer = Measurer(
        [device.Device("cpu", 0, name, 1) for name in ("left", "right")], engine=RELAY, builders=2
    )
    futures = [
        measurer.measure(conv_task.for_engine(), config)
        for config in conv_task.space.sample(12, seed=0)
    ]
    assert {future.result().timing.device for future in futures} == {"left", "right"}
    measurer.close()
