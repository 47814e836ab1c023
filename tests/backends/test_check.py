import functools
import itertools
import json
import operator
import random
import sys
import time

import forms
import pytest
import tvm
from tvm import autotvm, te, tir, topi

import workbench as wb
from workbench.cli import main, user_files
from workbench.engine.relay import bounds
from workbench.engine.relay.bounds import search


def data(*shape, dtype="float32", name="A"):
    return te.placeholder(shape, dtype, name)


def examined(tensors, **options):
    return bounds.examine(tensors if isinstance(tensors, list) else [tensors], **options)


def verdict(tensors):
    """The tensor, dimension and index of each problem; or else "unknown" or "proved"."""
    found = examined(tensors)
    outside = [(one["tensor"], one["dimension"], one["index"]) for one in found["outside"]]
    return outside or ("unknown" if found["unknown"] else "proved")


def test_case_c_is_caught_in_its_fourth_form():
    result = wb.check(forms.padded_too_far, forms.CASE_C)
    assert not result.ok
    assert [(o.stage, o.tensor, o.dimension, o.index, o.size) for o in result.outside] == [
        ("padded", "data", 2, 224, 224),
        ("padded", "data", 3, 224, 224),
    ]
    assert result.outside[0].at["y"] == result.outside[1].at["x"] == 227
    assert "data: index 224 in dimension 2, where the valid ones are 0 to 223" in str(result)


@pytest.mark.parametrize("form", ["three_stages", "two_stages", "one_stage", "padded"])
def test_the_other_forms_are_proved_within_a_second(form):
    tensors, start = getattr(forms, form)(*forms.CASE_C), time.process_time()
    assert verdict(tensors) == "proved"
    assert time.process_time() - start < 1


X, W = data(1, 16, 28, 28), data(32, 16, 3, 3, name="W")
NHWC, HWIO, M = data(1, 28, 28, 16), data(3, 3, 16, 32, name="W"), data(24, 40)
PICKS = data(7, dtype="int32", name="picks")
nn, F32 = topi.nn, "float32"


def pool(kind, **options):
    return nn.pool2d(X, (3, 3), (2, 2), (1, 1), (1, 1, 1, 1), kind, **options)


def resize(method, mode="half_pixel", size=(45, 17)):
    return topi.image.resize2d(X, [0.0] * 4, size, "NCHW", method, mode)


TOPI = {
    "conv2d": lambda: nn.conv2d_nchw(data(1, 3, 227, 227), data(96, 3, 11, 11), 4, 0, 1),
    "conv2d dilated": lambda: nn.conv2d_nchw(X, W, 2, (1, 2, 0, 3), 2),
    "conv2d nhwc": lambda: nn.conv2d_nhwc(NHWC, HWIO, 2, "SAME", 1),
    "conv2d NCHWc": lambda: topi.x86.conv2d_nchw(X, W, 1, 1, 1, F32),
    "conv2d spatial pack": lambda: topi.arm_cpu.conv2d_nchw_spatial_pack(X, W, 1, 1, 1, F32),
    "conv2d groups": lambda: nn.group_conv2d_nchw(X, data(32, 4, 3, 3), 1, 1, 1, 4),
    "conv1d": lambda: nn.conv1d_ncw(data(1, 4, 50), data(8, 4, 5), 2, 2, 1),
    "conv3d": lambda: nn.conv3d_ncdhw(data(1, 4, 9, 9, 9), data(8, 4, 3, 3, 3), 2, 1, 1, 1),
    "winograd": lambda: nn.conv2d_winograd_nhwc(data(1, 7, 7, 16), HWIO, 1, 1, 1, F32),
    "winograd cuda": lambda: topi.cuda.conv2d_nchw_winograd(data(1, 16, 56, 56), W, 1, 1, 1, F32),
    "transposed": lambda: nn.conv2d_transpose_nchw(X, data(16, 8, 3, 3), (2, 2), 1, F32, (1, 1)),
    "transposed cuda": lambda: topi.cuda.conv2d_transpose_nchw(
        X, data(16, 8, 4, 4), (2, 2), 1, F32, (0, 0)
    ),
    "depthwise": lambda: nn.depthwise_conv2d_nchw(X, data(16, 2, 3, 3), 2, 1, 1),
    "dense": lambda: nn.dense(data(1, 25088), data(4096, 25088), data(4096)),
    "dense packed": lambda: topi.x86.dense_pack(M, data(64, 40)),
    "batch_matmul": lambda: nn.batch_matmul(data(1, 8, 16), data(4, 12, 16)),
    "pad": lambda: nn.pad(X, (0, 0, 1, 2), (0, 1, 3, 0)),
    "mirror_pad": lambda: nn.mirror_pad(M, (2, 3), (3, 2), "SYMMETRIC"),
    "mirror_pad reflect": lambda: nn.mirror_pad(M, (2, 3), (3, 2), "REFLECT"),
    "dilate": lambda: nn.dilate(X, (1, 1, 2, 3)),
    "max pool": lambda: pool("max"),
    "max pool ceil": lambda: pool("max", ceil_mode=True),
    "avg pool ceil": lambda: pool("avg", ceil_mode=True, count_include_pad=False),
    "adaptive pool": lambda: nn.adaptive_pool(X, (5, 9), "avg"),
    "global pool": lambda: nn.global_pool(X, "max"),
    "softmax": lambda: nn.softmax(X, 1),
    "log_softmax": lambda: nn.log_softmax(M),
    "lrn": lambda: nn.lrn(X, 5),
    "prelu": lambda: nn.prelu(X, data(16)),
    "depth_to_space": lambda: nn.depth_to_space(X, 2),
    "space_to_batch": lambda: nn.space_to_batch_nd(NHWC, [3, 3], [1, 1], [1, 1]),
    "upsampling": lambda: nn.upsampling(X, 2, 3),
    "upsampling bilinear": lambda: nn.upsampling(X, 2, 2, method="bilinear", align_corners=True),
    "resize nearest": lambda: resize("nearest_neighbor", "align_corners"),
    "resize linear": lambda: resize("linear"),
    "resize cubic": lambda: resize("cubic", "asymmetric"),
    "concatenate": lambda: topi.concatenate([M, data(24, 3), data(24, 17)], 1),
    "stack": lambda: topi.stack([M, M, M], 1),
    "split": lambda: list(topi.split(M, [3, 20], 1)),
    "strided_slice": lambda: topi.strided_slice(M, [22, 1], [2, 39], [-3, 4]),
    "take clip": lambda: topi.take(M, PICKS, 1, mode="clip"),
    "take wrap": lambda: topi.take(M, PICKS, 1, mode="wrap"),
    "take flat int64": lambda: topi.take(M, data(7, dtype="int64")),
    "reshape": lambda: topi.reshape(data(64, 256, 56, 56), (7, 1024, 7168)),
    "flatten": lambda: nn.flatten(X),
    "layout": lambda: topi.layout_transform(X, "NCHW", "NCHW4c"),
    "transpose": lambda: topi.transpose(X, (2, 0, 3, 1)),
    "flip": lambda: topi.flip(M, 1),
    "tile": lambda: topi.tile(M, (2, 3)),
    "repeat": lambda: topi.repeat(M, 3, 0),
    "broadcast": lambda: topi.add(X, data(16, 1, 1)),
    "where": lambda: topi.where(data(24, 1), M, data(40)),
    "trilu": lambda: topi.trilu(M, tir.const(1), True),
    "sliding_window": lambda: topi.sliding_window(M, 0, [3, 4], [2, 3]),
    "argmax": lambda: topi.argmax(X, (1, 3)),
    "einsum": lambda: topi.einsum("ij,kj->ik", M, data(5, 40)),
}


@pytest.mark.parametrize("name", TOPI)
def test_topi_is_proved(name):
    with tvm.target.Target("cuda -arch=sm_80" if "cuda" in name else "llvm"):
        tensors = TOPI[name]()
    found = examined(tensors)
    assert (found["problems"], found["unknown"]) == ([], [])
    assert found["reads"] > 0


A, BIG, K = data(10), data(10**9), te.reduce_axis((0, 3), "k")
when = te.if_then_else


def over(size, body):
    return te.compute((size,), body, name="B")


def summed(body, first, end, **options):
    k = te.reduce_axis((first, end), "k")
    return te.sum(body(k), k, **options)


def with_let(i, offset):
    j = te.var("j")
    return tir.Let(j, i + offset, when(j < 10 + offset, A[j], 0.0))


def arg_max(slip):
    def larger(a, b):
        return tuple(tir.Select(a[1] >= b[1], x, y) for x, y in zip(a, b, strict=True))

    reducer = te.comm_reducer(larger, lambda i, v: (tir.const(-1, i), te.min_value(v)))
    return te.compute((8,), lambda i: reducer((K.var, A[i + K + slip]), axis=K))[0]


def scanned(slip):
    state, rows = data(6, 10, name="state"), data(6, 10)
    first = te.compute((1, 10), lambda t, i: rows[0, i])
    step = te.compute((6, 10), lambda t, i: state[t - 1, i] + rows[t, i + slip])
    return te.scan(first, step, state, inputs=[rows])


# Each is right at a slip of 0, and at a slip of 1 reads the index beside it.
SEEDED = {
    "past the end": (lambda s: over(10, lambda i: A[i + s]), 10),
    "before the start": (lambda s: over(10, lambda i: A[i - s]), -1),
    "reversed": (lambda s: over(10, lambda i: A[9 + s - i]), 10),
    "guard": (lambda s: over(12, lambda i: when(i < 10 + s, A[i], 0.0)), 10),
    "else": (lambda s: over(12, lambda i: when(i < 2 - s, 0.0, A[i - 2])), -1),
    "any": (lambda s: over(14, lambda i: when(te.any(i < 2, i > 11 + s), 0.0, A[i - 2])), 10),
    "not": (lambda s: over(12, lambda i: when(tir.Not(i >= 10 + s), A[i], 0.0)), 10),
    "&": (lambda s: over(14, lambda i: when((i >= 2 - s) & (i < 12), A[i - 2], 0.0)), -1),
    "!=": (lambda s: over(11, lambda i: when(i != 10 - s, A[i], 0.0)), 10),
    "nested": (lambda s: over(14, lambda i: when(i > 1, when(i < 12 + s, A[i - 2], 0.0), 0.0)), 10),
    "in a condition": (lambda s: over(10, lambda i: when(A[i + s] > 0, 1.0, 0.0)), 10),
    "clamp": (lambda s: over(20, lambda i: A[te.max(te.min(i - 3, 9 + s), 0)]), 10),
    "floordiv": (lambda s: over(30, lambda i: A[(i + s) // 3]), 10),
    "floormod": (lambda s: over(99, lambda i: A[(i - 50) % (10 + s)]), 10),
    "truncmod": (lambda s: over(9, lambda i: A[tir.truncmod(i - s, 10)]), -1),
    "shift": (lambda s: over(40, lambda i: A[(i + s) >> 2]), 10),
    "mask": (lambda s: over(40, lambda i: A[(i & 7) + 2 + s]), 10),
    "cast": (lambda s: over(10, lambda i: A[i.astype("int64") + s]), 10),
    "float": (lambda s: over(20 + s, lambda i: A[te.floor(i * 0.5).astype("int32")]), 10),
    "let": (lambda s: over(10, lambda i: with_let(i, s)), 10),
    "sum": (lambda s: over(8 + s, lambda i: te.sum(A[i + K], K)), 10),
    "sum from -1": (lambda s: over(8, lambda i: summed(lambda k: A[i + k + 1], -1 - s, 2)), -1),
    "sum up to i": (lambda s: over(10, lambda i: summed(lambda k: A[i - k], 0, i + 1 + s)), -1),
    "empty sum": (lambda s: over(4, lambda i: summed(lambda k: A[10], 0, s)), 10),
    "where": (lambda s: over(10, lambda i: te.sum(A[i + K], K, where=i + K < 10 + s)), 10),
    "init": (lambda s: over(10, lambda i: te.sum(A[K], K, where=i < 5, init=A[i + s])), 10),
    "argmax": (arg_max, 10),
    "earlier stage": (lambda s: topi.exp(over(10, lambda i: A[i + s])), 10),
    "one value in a billion": (
        lambda s: over(10**9, lambda i: when(i.equal(123456789), A[i - 123456780 + s], 0.0)),
        10,
    ),
    "huge": (lambda s: over(2 * 10**9, lambda i: when(i < 10**9 + s, BIG[i], 0.0)), 10**9),
}


@pytest.mark.parametrize("name", SEEDED)
def test_a_slip_of_one_is_found(name):
    build, index = SEEDED[name]
    assert verdict(build(0)) == "proved"
    assert verdict(build(1)) == [("A", 0, index)]


def test_a_read_inside_an_index_is_checked():
    assert verdict(over(8, lambda i: A[PICKS[i] % 10])) == [("picks", 0, 7)]


def test_a_scan_starts_after_its_first_row():
    assert verdict(scanned(0)) == "proved"
    assert verdict(scanned(1)) == [("A", 1, 10)]


@pytest.mark.parametrize(
    "condition", [lambda i: te.all(i < 10, A[i] > 0), lambda i: te.any(i >= 10, A[i] > 0)]
)
def test_one_part_of_a_condition_does_not_guard_the_next(condition):
    (problem,) = examined(over(11, lambda i: when(condition(i), 1.0, 0.0)))["problems"]
    assert "A[10]. TVM evaluates every part" in problem


def test_a_select_guards_only_under_some_schedules():
    stage = over(16, lambda i: tir.Select(i < 10, A[i], 0.0))
    assert verdict(stage) == "unknown"
    assert "only a tir.Select keeps it inside" in examined(stage)["unknown"][0]
    assert verdict(over(16, lambda i: tir.Select(i < 11, A[i], 0.0))) == [("A", 0, 10)]
    schedule = te.create_schedule(stage.op)
    schedule[stage].vectorize(stage.op.axis[0])
    assert "A[0:16]" in str(tvm.lower(schedule, [A, stage]))


def test_an_index_from_data_is_proved_only_where_it_is_bounded():
    def guarded(i, end):
        return when(te.all(PICKS[i] >= 0, PICKS[i] < end), A[PICKS[i]], 0.0)

    (doubt,) = examined(over(7, lambda i: A[PICKS[i]]))["unknown"]
    assert "A in dimension 0: that depends on the values in picks" in doubt
    assert verdict(over(7, lambda i: guarded(i, 10))) == "proved"
    assert verdict(over(7, lambda i: guarded(i, 11))) == "unknown"
    assert verdict(over(7, lambda i: data(256)[data(7, dtype="uint8")[i].astype("int32")])) == (
        "proved"
    )
    assert verdict(over(7, lambda i: when(PICKS[i] > 0, A[i + 4], 0.0))) == "unknown"


def test_symbolic_sizes():
    n, m = te.var("n"), te.size_var("m")
    row, other, batch = data(n), data(m), data(n, 16, 28, 28)
    assert verdict(over(n, lambda i: row[n - 1 - i])) == "proved"
    assert verdict(over(n - 2, lambda i: te.sum(row[i + K], K))) == "proved"
    assert verdict(over(n + 2, lambda i: when(te.all(i >= 1, i <= n), row[i - 1], 0.0))) == "proved"
    assert verdict(over(n, lambda i: row[(i + 1) % n])) == "proved"
    assert verdict(nn.conv2d_nchw(batch, W, 1, 1, 1)) == "proved"
    assert verdict(nn.dense(data(n, m), data(8, m))) == "proved"
    assert verdict(over(n, lambda i: row[i + 1])) == [("A", 0, 4)]
    assert verdict(te.compute((n, 29), lambda b, x: batch[b, 0, 0, x])) == [("A", 3, 28)]
    assert verdict(over(n, lambda i: other[2 * i])) == "unknown"  # Right if m is 2n.
    assert verdict(over(10, lambda i: row[i])) == "unknown"


def test_it_says_what_it_did_not_look_into():
    faulty = over(10, lambda i: A[i + 1])
    found = examined(topi.sort(faulty))
    assert len(found["problems"]) == 1
    assert "extern op" in found["unknown"][0]
    assert "ran out of time" in examined(faulty, seconds=-1)["unknown"][0]
    curved = over(10, lambda i: A[te.exp(i.astype(F32)).astype("int32")])
    assert "does not follow exp" in examined(curved)["unknown"][0]


def test_long_and_shared_expressions():
    def squared(i):
        return functools.reduce(lambda x, _: x * x, range(12), A[i])

    long = data(1200)
    assert examined(over(10, squared))["reads"] == 1
    assert verdict(over(2, lambda i: sum(long[i + k] for k in range(1200)))) == [("A", 0, 1200)]


def _truncdiv(a, b):
    return int(a / b)


# Each operation in Python, and in TE.
ARITHMETIC = [(f, f) for f in (operator.add, operator.sub, operator.mul)]
ARITHMETIC += [(min, te.min), (max, te.max), *((f, f) for f in (operator.and_, operator.xor))]
DIVISIONS = [(f, f) for f in (operator.floordiv, operator.mod)]
DIVISIONS += [(_truncdiv, tir.truncdiv), (lambda a, b: a - b * _truncdiv(a, b), tir.truncmod)]
COMPARISONS = [(f, f) for f in (operator.lt, operator.le, operator.gt, operator.ge)]
COMPARISONS += [(operator.eq, tir.EQ), (operator.ne, tir.NE)]
LOGIC = [(operator.and_, tir.And), (operator.or_, tir.Or)]
NOT, CHOICE = (operator.not_, tir.Not), (lambda c, a, b: a if c else b, tir.Select)


def random_index(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*"ijk", *"ijk", rng.randint(-3, 6), rng.randint(0, 3)])
    first, kind = random_index(rng, depth - 1), rng.random()
    if kind < 0.25:
        return rng.choice(DIVISIONS), first, rng.choice([2, 3, 5, -2])
    if kind < 0.35:
        return CHOICE, random_guard(rng, 0), first, random_index(rng, depth - 1)
    return rng.choice(ARITHMETIC), first, random_index(rng, depth - 1)


def random_guard(rng, depth, about=None):
    if depth == 0:
        subject = about if about and rng.random() < 0.5 else random_index(rng, 1)
        return rng.choice(COMPARISONS), subject, random_index(rng, rng.randint(0, 1))
    both = rng.choice(LOGIC), *(random_guard(rng, rng.randrange(depth), about) for _ in "ab")
    return (NOT, both) if rng.random() < 0.3 else both


def evaluated(tree, values, in_te=False):
    if isinstance(tree, tuple):
        return tree[0][in_te](*(evaluated(arg, values, in_te) for arg in tree[1:]))
    return values[tree] if isinstance(tree, str) else tir.const(tree) if in_te else tree


def random_compute(rng):
    """A stage, its input's size, and the index that plain Python reads at each point."""
    index, rows, columns = random_index(rng, 3), rng.randint(1, 9), rng.randint(1, 9)
    guard, branch = random_guard(rng, rng.randint(0, 2), index), rng.random() < 0.5
    first, slope, shift = rng.randint(-2, 1), rng.randint(0, 1), rng.randint(0, 1)
    read = {}
    for i, j in itertools.product(range(rows), range(columns)):
        for k in range(first, slope * i + 2):
            if bool(evaluated(guard, at := {"i": i, "j": j, "k": k})) == branch:
                read[i, j, k] = evaluated(index, at)
    # The input fits the indices exactly, or is one short at either end.
    offset = -min(read.values(), default=0) - (shift and rng.random() < 0.5)
    size = max(1, max(read.values(), default=0) + offset + 1 - (shift and rng.random() < 0.5))
    source = data(size)

    def body(i, j):
        k = te.reduce_axis((first, slope * i + 2), "k")
        at = {"i": i, "j": j, "k": k.var}
        sides = source[evaluated(index, at, True) + offset], tir.const(0.0)
        return te.sum(when(evaluated(guard, at, True), *sides[:: 1 if branch else -1]), k)

    return te.compute((rows, columns), body), size, {at: i + offset for at, i in read.items()}


def test_random_computes_get_the_answer_of_brute_force():
    rng, faulty = random.Random(7), 0
    for number in range(600):
        stage, size, read = random_compute(rng)
        outside = {at: index for at, index in read.items() if not 0 <= index < size}
        found, shown = examined(stage), (number, stage.op.body)
        assert (bool(found["problems"]), found["unknown"]) == (bool(outside), []), shown
        for one in found["outside"]:
            assert outside[tuple(one["at"][name] for name in "ijk")] == one["index"], shown
        faulty += bool(outside)
    assert 100 < faulty < 400


def test_a_false_proof_by_tvm_is_not_believed(monkeypatch):
    monkeypatch.setattr(search, "find", lambda *_: search.Failure.GAVE_UP)
    assert verdict(over(7, lambda i: A[i + 3])) == "proved"
    assert verdict(over(7, lambda i: A[tir.truncmod(-3 - i, 5) + 3])) == "unknown"  # -1 at i=1.


def shifted(size, by, name="A"):
    source = data(size, name=name)
    return [source, over(size, lambda i: source[i + by])]


def test_templates_and_partials():
    @autotvm.template("test_check/shifted")
    def template(size, by):
        tensors = shifted(size, by)
        autotvm.get_config().define_split("tile", size, num_outputs=2)
        return te.create_schedule(tensors[-1].op), tensors

    assert (
        repr(wb.check(template, (8, 0))) == "<Check test_check/shifted: 1 read, proved in bounds>"
    )
    assert wb.check(template, (8, 1)).outside[0].index == 8
    assert wb.check(functools.partial(shifted, 8, by=-1)).outside[0].index == -1


def test_names_stay_text_in_a_notebook():
    page = wb.check(shifted, (8, 1, "<img src=x>"))._repr_html_()
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page


def test_an_op_is_refused():
    with pytest.raises(wb.InputError, match="dense is an op"):
        wb.check(wb.ops.dense(data=(4, 8), weight=(4, 8)))


FILE = """\
import os
from tvm import te
from sizes_beside import SIZE
print("loading"); os.system("echo from a child")

def shifted(by):
    print("building")
    A = te.placeholder((SIZE,), name="A")
    return [A, te.compute((SIZE,), lambda i: A[i + by], name="B")]

def right(): return shifted(0)
def wrong(): return shifted(1)
def raises(): return 1 / 0
def empty(): pass
def dies(): os._exit(3)

def gathers():
    A, at = te.placeholder((4,), name="A"), te.placeholder((4,), "int32", name="at")
    return te.compute((4,), lambda i: A[at[i]])

if __name__ == "__main__":
    raise SystemExit("not as a script")
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "sizes_beside.py").write_text("SIZE = 8")
    (tmp_path / "mine.py").write_text(FILE, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "typo.py").write_text("x = 1\ndef f(:\n")
    (tmp_path / "fails.py").write_text("x = 1\nimport no_such_module\n")
    (tmp_path / "exits.py").write_text("import sys\nsys.exit(0)\n")
    return lambda *words: (main(["check", *words]), *capfd.readouterr())


def test_the_command(command):
    status, out, _ = command("mine.py:wrong", "--json")
    assert (status, json.loads(out)["outside"][0]["index"]) == (1, 8)
    assert "A: index 8 in dimension 0" in json.loads(out)["problems"][0]
    assert command("mine.py:right")[:2] == (0, "right: 1 read, proved in bounds\n")
    assert command("mine.py:shifted", "--args", "(-1,)")[0] == 1
    status, out, _ = command("mine.py:gathers", "--json")
    assert (status, json.loads(out)["problems"], len(json.loads(out)["unknown"])) == (0, [], 1)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("absent.py:f", "there is no file absent.py"),
        ("mine.py", "needs FILE.py:FUNCTION"),
        ("mine.py:rigth", "Did you mean right?"),
        ("mine.py:SIZE", "needs a TE function, not 8"),
        ("mine.py:raises", "mine.py, line 13: `def raises(): return 1 / 0` raised ZeroDivision"),
        ("mine.py:empty", "it returned None"),
        ("mine.py:dies", "dies ended its process"),
        ("mine.py:shifted", "missing a required argument: 'by'"),
        ("mine.py:shifted --args one", "--args: needs Python literals"),
        ("typo.py:f", "typo.py, line 2: `def f(:`: SyntaxError"),
        ("fails.py:f", "fails.py, line 2: `import no_such_module` raised ModuleNotFoundError"),
        ("exits.py:f", "exits.py, line 2: `sys.exit(0)` exits as the file is loaded"),
    ],
)
def test_bad_input_exits_2_with_its_cause(command, words, said):
    status, out, err = command(*words.split(), "--json")
    assert (status, out) == (2, "")
    assert said in err
    assert "Traceback" not in err


def test_a_file_named_like_a_module_hides_nothing(command, tmp_path):
    (tmp_path / "json.py").write_text("import json\nvalue = json.loads('[1]')\n")
    assert user_files.load("json.py:value") == [1]
    assert sys.modules["json"] is json
