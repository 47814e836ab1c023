import random

import pytest

import workbench as wb
from workbench.cuda import nvrtc, toolkit
from workbench.errors import EngineError
from workbench.kernels import highlight, outline
from workbench.kernels.readable import readable

CONV = ((1, 8, 6, 6), (8, 8, 3, 3))
TEMPLATES = [
    (wb.ops.conv2d(*CONV, padding=1), "conv2d_nchw.cuda", "threadIdx"),
    (wb.ops.conv2d(*CONV, padding=1), "conv2d_nchw_winograd.cuda", "main_kernel_2"),
    (wb.ops.conv2d(*CONV, padding=1, dtype="int8"), "conv2d_NCHWc_int8.cuda", "__dp4a"),
    (wb.ops.conv2d(CONV[0], (8, 1, 3, 3), padding=1, groups=8), "depthwise_conv2d_nchw.cuda", "if"),
    (wb.ops.dense("8x128", "16x128"), "dense_small_batch.gpu", "__shfl"),
    (wb.ops.dense("32x16", "16x16"), "dense_large_batch.gpu", "__shared__"),
    (wb.ops.dense("64x64", "64x64", "float16"), "dense_tensorcore.cuda", "mma_sync"),
    (wb.ops.dense("64x64", "64x64", "int8"), "dense_int8.cuda", "__dp4a"),
]
OPENCL = """\
// Function: f_kernel
__kernel void f_kernel(__global float* restrict A);
__kernel void f_kernel(__global float* restrict A) {
  if ((((bool)(0 < (convert_int(get_group_id(0))))) && ((bool)(i < 15)))) {
    vstore2((vload2(0, A + ((i * 4) - 64)) * ((float2)(2.000000e+00f, 2.000000e+00f))), 0, A);
  }
}
"""


def cubin(source):
    found = next(one for one in toolkit.discover() if one.compiles_for(90))
    return nvrtc.compile_source(found, source, "sm_90").cubin


@pytest.mark.parametrize(("op", "name", "feature"), TEMPLATES, ids=[t[1] for t in TEMPLATES])
def test_real_kernels_compile_to_the_same_machine_code(op, name, feature):
    task, sources = wb.extract(op, "h100")[name], []
    for config in task.space.sample(40, seed=0):
        try:
            sources.append(task.kernel(config).source)
        except (wb.InvalidConfigError, EngineError):  # TVM cannot schedule every config.
            continue
        if len(sources) == 2:
            break
    assert any(feature in source for source in sources)
    for exact in sources:
        tidy, folded = readable(exact), outline.preamble_lines(exact, "cuda")
        assert cubin(tidy) == cubin(exact)
        assert tidy.count("\n") == exact.count("\n")
        assert tidy.split("\n")[:folded] == exact.split("\n")[:folded]
        assert "[((" in exact
        assert "((int)threadIdx.x)" not in tidy
        assert readable(tidy) == tidy


def random_integer(dice, depth):
    """Bracketed throughout, as TVM writes it, and of mixed width and signedness."""
    if depth == 0:
        leaves = ["i", "u", "w", "c[i]", "((int)threadIdx.x)", "threadIdx.y", "3", "(int64_t)5"]
        return dice.choice(leaves)
    a, b, c = (random_integer(dice, dice.randrange(depth)) for _ in range(3))
    return dice.choice(
        [
            *(f"({a} {operator} {b})" for operator in "++--**&|^<>"),
            *(f"({a} {operator} {b})" for operator in ("==", "<=", "&&", "||")),
            *(f"({a} {operator} ({b} | 1))" for operator in "/%"),
            *(f"({a} {operator} ({b} & 7))" for operator in ("<<", ">>")),
            *(f"({operator}({a} + i))" for operator in "-~!"),
            *(f"(({cast}){a})" for cast in ("int", "uint", "int64_t", "int64_t", "bool", "short")),
            f"(((int64_t){a}) {dice.choice(['*', '+', '<', '>>', '/'])} (int64_t)7)",
            f"((int64_t)1 << (((int64_t){a}) & (int64_t)63))",
            f"(((bool)({a} < {b})) && ((bool){c}))",
            f"({a} ? {b} : {c})",
            f"(*(c + ({a} & 15)))",
        ]
    )


def random_float(dice, depth):
    if depth == 0:
        literal = f"{dice.uniform(-9, 9) * 10 ** dice.randrange(-4, 8):e}f"
        return dice.choice(["x", "y", "f[1]", literal, "((float)i)"])
    a, b = (random_float(dice, dice.randrange(depth)) for _ in range(2))
    return dice.choice(
        [
            *(f"({a} {operator} {b})" for operator in "++--**"),
            f"(-({a} * x))",
            f"(-(-({a} + y)))",
            f"max({a}, {b})",
            f"({random_integer(dice, 2)} ? {a} : {b})",
        ]
    )


@pytest.mark.parametrize("seed", range(5))
def test_random_expressions_compile_to_the_same_machine_code(seed):
    dice = random.Random(seed)
    lines = [
        "#define uint unsigned int",
        "#define int64_t long long",
        'extern "C" __global__ void k(int64_t* n, float* f, signed char* c, int i, uint u,'
        " int64_t w, float x, float y) {",
        *(f"  n[{k}] = ({random_integer(dice, 5)});" for k in range(120)),
        *(f"  f[{k + 2}] = ({random_float(dice, 5)} + x);" for k in range(60)),
        "}",
    ]
    exact = "\n".join(lines)
    tidy = readable(exact)
    assert len(set(lines) - set(tidy.split("\n"))) > 150
    assert cubin(tidy) == cubin(exact)


@pytest.mark.parametrize(
    ("exact", "tidy"),
    [
        (
            "a[((((int)threadIdx.x) * 4) + 1)] = 0.000000e+00f;",
            "a[(int)threadIdx.x * 4 + 1] = 0.0f;",
        ),
        ("a = ((b + c) + (d + (e * -2.500000e-01f)));", "a = b + c + (d + e * -0.25f);"),
        ("a = (((i + 1) >> 2) + ((j / 7) * 2));", "a = ((i + 1) >> 2) + (j / 7) * 2;"),
        (
            "if ((((i & 1) == 0) || ((j < 2) && (0 < k)))) {",
            "if ((i & 1) == 0 || (j < 2 && 0 < k)) {",
        ),
        (
            "for (int i_1 = (j * 2); i_1 < (n + 1); ++i_1) {",
            "for (int i_1 = j * 2; i_1 < n + 1; ++i_1) {",
        ),
        ("  int4 v = *(int4*)(p + ((i * 4)));", "  int4 v = *(int4*)(p + i * 4);"),
        ("n::load(f[0], (&(a[(i * 8)])), 16);", "n::load(f[0], &a[i * 8], 16);"),
        ("a = ((((int64_t)i) * (int64_t)4) + (int64_t)1);", "a = (int64_t)i * 4 + 1;"),
        ("a = (i * (int64_t)4);", "a = i * (int64_t)4;"),
        ("a = (-(-b) - (-3.402823e+38f));", "a = -(-b) - -3.402823e+38f;"),
    ],
)
def test_what_goes_and_what_stays(exact, tidy):
    assert readable(exact) == tidy


@pytest.mark.parametrize(
    "source",
    [
        "a = ((mine)-(b));",
        "a = (f<4>(b));",
        'asm volatile("mov ((a));" : "=r"((a)));',
        "a = ((b)); // ((c));",
        "a = b *\n  (c + d);",
        "#define A \\\n  (c + d);",
        "return (a);",
        "a = ((b + );",
        "a = (b, c);",
        "a = ();",
        "(;",
        "a = " + "(" * 5000 + "b" + ")" * 5000 + ";",
        "",
    ],
    ids=lambda source: source[:20],
)
def test_what_is_not_understood_is_left_alone(source):
    assert readable(source) == source


def test_opencl_keeps_its_vector_literals():
    assert readable(OPENCL).splitlines()[3:5] == [
        "  if (0 < convert_int(get_group_id(0)) && i < 15) {",
        "    vstore2(vload2(0, A + (i * 4 - 64)) * (float2)(2.0f, 2.0f), 0, A);",
    ]


def test_the_preamble_ends_at_the_first_definition():
    assert outline.definitions(OPENCL, "opencl") == [("f_kernel", 2)]
    assert outline.preamble_lines(OPENCL, "ptx") == 0
    assert "preamble, 2 lines" in highlight.listing(OPENCL, "opencl")


def test_every_language_lists_the_kernels_that_are_launched():
    op = wb.ops.conv2d((1, 4, 6, 6), (4, 4, 3, 3), padding=1)
    kernel = wb.extract(op, "h100")["conv2d_nchw_winograd.cuda"].kernel(0)
    for language in ("cuda", "ptx", "sass"):
        text = kernel.text(language)
        found = outline.definitions(text, language)
        assert sorted(one.name for one in found) == [launch.name for launch in kernel.launches]
        assert all(one.name in outline.lines(text)[one.line] for one in found)
