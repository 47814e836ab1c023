import ctypes

import emulator
import numpy as np
import pytest

import workbench as wb
from workbench import course
from workbench.course import ladder, rung_times

SMALL = course.Ladder("h100", 256)
PLAIN = [rung for rung in SMALL if rung.idea.outputs]


def emulated(rung, folder, a, b):
    """Its first rows: each warp of the coalesced rung is slow to emulate."""
    blocks = min(rung.size**2 // rung.idea.outputs, 600)
    kind = "float4" if "float4" in rung.kernel.source else "float"
    call = f"launch({blocks}, 256, 0, [=] {{ matmul(a, b, c); }});"
    run = f'extern "C" void run(const {kind}* a, const {kind}* b, float* c) {{ {call} }}'
    library = emulator.library(f"{rung.kernel.source}\n{run}", folder / "rung.so")
    c = np.full_like(a, np.nan)
    library.run(*(ctypes.c_void_p(one.ctypes.data) for one in (a, b, c)))
    return c.ravel()[: blocks * rung.idea.outputs]


@pytest.mark.parametrize("rung", PLAIN, ids=lambda rung: rung.name)
def test_a_rung_in_plain_cuda_is_exact(rung, tmp_path):
    a, b = np.random.default_rng(0).integers(-8, 8, (2, 256, 256)).astype(np.float32)
    found = emulated(rung, tmp_path, a, b)
    np.testing.assert_array_equal(found, (a @ b.T).ravel()[: found.size])


def test_a_rung_shows_only_what_changed():
    assert SMALL[4].changes == "-#define PAD 0\n+#define PAD 1"
    assert "mma.sync" in SMALL[7].changes
    assert len(SMALL[7].changes.splitlines()) < 10


def test_a_size_or_a_number_that_does_not_fit_is_refused():
    with pytest.raises(wb.InputError, match="multiple of 256"):
        course.Ladder(size=1000)
    with pytest.raises(wb.InputError, match="needs 1 to 9"):
        SMALL[0]


def test_a_card_gets_the_rungs_that_it_can_run():
    counts = {
        card: sum(map(rung_times._applies, course.Ladder(card, 256)))
        for card in ("t4", "a100", "h100")
    }
    assert counts == {"t4": 6, "a100": 8, "h100": 9}


def test_with_no_gpu_the_climb_says_so(no_gpu):
    with pytest.raises(wb.WorkbenchError, match="no NVIDIA driver"):
        course.climb()


@pytest.mark.pytorch
def test_a_climb_checks_times_and_charts_a_rung_beside_pytorch():
    name = "dense_packed.workbench"
    config = wb.extract(SMALL[7].op, "cpu")[name].kernel().config
    climb = course.climb([ladder.Rung(1, ladder.Idea("Packed", name, config, ""), 256, "cpu")])
    (step,) = climb.steps
    assert step.share == step.peer_seconds / step.seconds
    assert list(climb.chart().data[1].x) == [2 * 256**3 / step.seconds / 1e12]
    assert "1. Packed" in climb._repr_html_()


def test_the_recording_is_of_these_rungs_and_says_that_it_is_one():
    recorded = course.recorded_climb()
    assert [step.label for step in recorded.steps] == [f"{r.number}. {r.name}" for r in SMALL]
    assert "recorded on NVIDIA H200" in recorded.chart().layout.title.text
    assert "recorded on NVIDIA H200" in recorded._repr_html_()


@pytest.mark.gpu
def test_the_rungs_pass_their_checks_on_a_gpu():
    assert len(course.climb(course.Ladder("gpu", 512)).steps) >= 6
