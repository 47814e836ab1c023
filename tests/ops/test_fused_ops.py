"""Attention, softmax and the norms as ops, and what their check catches."""

import dataclasses
import random

import numpy as np
import pytest
import ragged

import workbench as wb
from workbench.ops import comparison, probes, registry
from workbench.ops.fused import FLOATS, FUSED
from workbench.runs import summary


@pytest.mark.pytorch
@pytest.mark.parametrize("kind", FUSED)
def test_the_reference_is_pytorchs(kind):
    import torch

    rng = random.Random(kind)
    for _ in range(12):
        op = ragged.fused_op(rng, kind, ["float32"])
        inputs, expected = comparison.example(op)
        actual = op.in_torch(torch, *map(torch.from_numpy, inputs))().numpy()
        assert comparison.mismatch(op, actual, expected) is None, op
        assert wb.ops.from_dict(op.to_dict()) == type(op).of_workload(op.workload) == op


def caught(op, compute):
    check = probes.Check(op)
    with np.errstate(all="ignore"):
        return check.problem(
            lambda data: compute(
                *(one.astype("float32") for one in (data, *check.inputs[1:]))
            ).astype(op.dtype)
        )


def softmax(x, stable=True, left_out=()):
    weights = np.exp(x - stable * x.max(-1, keepdims=True, initial=-3e38))
    total = np.delete(weights, left_out, -1).sum(-1, keepdims=True)
    return weights / np.where(total == 0, 1, total)


def normed(x, weight, bias=0, left_out=(), epsilon=1e-5):
    return (
        x
        / np.sqrt((np.delete(x, left_out, -1) ** 2).sum(-1, keepdims=True) / x.shape[-1] + epsilon)
        * weight
        + bias
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_broken_row_op_is_caught_and_a_right_one_is_not(dtype):
    def mean(x, left_out=()):
        return np.delete(x, left_out, -1).sum(-1, keepdims=True) / x.shape[-1]

    op = wb.ops.softmax("6x4096", dtype)
    assert caught(op, softmax) is None
    assert caught(op, lambda x: softmax(x, left_out=[4095]))
    assert "large logits" in caught(op, lambda x: softmax(x, stable=False))
    assert "masked rows" in caught(op, lambda x: softmax(x - x.max(-1, keepdims=True)))
    op = wb.ops.rms_norm("6x4096", dtype)
    assert caught(op, normed) is None
    assert caught(op, lambda *x: normed(*x, left_out=[17]))
    assert "epsilon" in caught(op, lambda *x: normed(*x, epsilon=8e-6))
    op = wb.ops.layer_norm("6x4096", dtype)
    assert caught(op, lambda x, *more: normed(x - mean(x), *more)) is None
    assert caught(op, lambda x, *more: normed(x - mean(x, [5]), *more))
    assert caught(op, lambda x, *more: normed(x - mean(x), *more, left_out=[5]))
    if dtype == "float32":
        assert caught(
            op, lambda x, w, b: (x - mean(x)) / np.sqrt(mean(x * x) - mean(x) ** 2 + 1e-5) * w + b
        )


@pytest.mark.parametrize("dtype", FLOATS)
def test_broken_attention_is_caught_and_right_attention_is_not(dtype):
    def attend(q, k, v, added=0, **how):
        return softmax(q @ k.swapaxes(2, 3) / 8 + added, **how) @ v

    op = wb.ops.attention("1x2x1x64", "1x2x8192x64", "1x2x8192x64", dtype)
    assert caught(op, attend) is None
    assert caught(op, lambda q, k, v: attend(q, k[:, :, 1:], v[:, :, 1:]))
    assert "large logits" in caught(op, lambda *x: attend(*x, stable=False))
    op = wb.ops.attention("1x2x50x64", "1x2x70x64", "1x2x70x64", dtype, causal=True)
    for diagonal in (0, 1, 2):
        hidden = np.triu(np.full((50, 70), -np.inf, "float32"), diagonal)
        assert bool(caught(op, lambda *x, by=hidden: attend(*x, by))) == (diagonal != 1)
    op = dataclasses.replace(op, causal=False, mask="pairs")
    assert caught(op, attend) is None
    assert caught(op, lambda *x: attend(*x[:3], np.maximum(x[3], -1e9)))


@pytest.mark.parametrize(
    ("shapes", "field", "words"),
    [
        (("1x6x8x32", "1x4x8x32", "1x4x8x32"), "key", "must divide"),
        (("1x4x8x32", "1x4x8x64", "1x4x8x64"), "key", "depth is 64"),
        (("1x4x8x32", "1x4x9x32", "1x4x8x32"), "value", "1×4×9×32"),
    ],
)
def test_shapes_that_do_not_fit_are_named(shapes, field, words):
    with pytest.raises(wb.InputError, match=words) as error:
        wb.ops.attention(*shapes)
    assert error.value.field == field


def test_a_users_own_op_may_have_the_same_name(monkeypatch):
    built_in = wb.ops.softmax("4x8")
    theirs = {"name": "softmax", "data": [4, 8]}
    assert registry.from_stored(theirs) is None
    monkeypatch.setitem(wb.ops.OPS, "softmax", wb.ops.OPS["softmax"])

    @wb.ops.register
    class Own(wb.ops.Op):
        name, data, output_shape = "softmax", wb.ops.tensor("4x8"), (4, 8)
        in_relay = reference = None

    assert type(registry.from_stored(theirs)) is wb.ops.softmax is Own
    assert registry.from_stored(built_in.to_dict()) == built_in


def test_a_row_op_is_tuned_told_in_bytes_and_opened_again():
    op = wb.ops.layer_norm("64x300")
    run = wb.open(wb.tune(op, "cpu", trials=4).wait().folder)
    assert (run.best.verified, run.tasks[0].op) == (True, op)
    assert run.best.bytes_per_second == 4 * (2 * 64 + 2) * 300 / run.best.seconds
    assert summary.speed(run.best).endswith("B/s")
    assert wb.open(run.log).tasks[0].op == op
    task = wb.extract(op, "h100")[0]
    timing = dataclasses.replace(
        run.best.timing, samples=(task.moved_bytes / 1.675e12,), device="NVIDIA H100 80GB HBM3"
    )
    assert "50% of the card's bandwidth" in summary.speed(
        dataclasses.replace(run.best, task=task, timing=timing)
    )
    with pytest.raises(wb.InputError, match="Ansor schedules one kernel"):
        wb.extract(op, "cpu", tuner="ansor")
