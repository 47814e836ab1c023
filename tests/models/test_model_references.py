"""A model's check mark: what it is compared with, and the forms that TVM would import wrongly."""

import json
import random
import shutil
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import pytest
from networks import after_a_product, convnet, model, node, save, tensor
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static
from support import ROOT, python

import workbench as wb
from workbench.engine import agreement, client
from workbench.engine.interpreters import RELAY
from workbench.engine.relay.onnx import reference as onnx_reference
from workbench.runs import summary
from workbench.targets.device import local_devices
from workbench.tuning.end_to_end import EndToEnd

HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def untuned(made):
    """The model's tasks, what TVM's build gives, and its reference."""
    tasks = wb.extract(made, "cpu")
    (device,) = local_devices(tasks.target)
    whole = EndToEnd(tasks.imported, tasks.target, device, client.Scope(RELAY))
    build, reference = whole.run(whole.build(())), whole.reference()
    assert whole.judged(build, reference.outputs).reason is None
    return tasks, build.outputs, reference


def typed(nodes, inputs, output, opset=21, **constants):
    """`inputs` are arrays, of which only the shapes and types count."""
    kind = helper.np_dtype_to_tensor_dtype
    declared = [tensor(name, one.shape, kind(one.dtype)) for name, one in inputs.items()]
    made = model(nodes, declared, {}, opset, **constants)
    made.graph.output[0].type.tensor_type.elem_type = kind(np.dtype(output))
    return made


def resized(opset=18, **attributes):
    nodes = [
        node("Resize", ["x", "", "scales"], ["small"], mode="linear", **attributes),
        node("Conv", ["small", "w"], ["y"]),
    ]
    scales = np.float32([1, 1, 0.5, 0.5])
    return model(nodes, [tensor("x", [1, 4, 16, 16])], {"w": (4, 4, 3, 3)}, opset, scales=scales)


def side_by_side(nodes, opset, **constants):
    """Nodes on the output `p` of a convolution. Each of their results is an output."""
    weight = np.random.default_rng(0).normal(size=(4, 4, 1, 1)).astype("float32")
    nodes = [node("Conv", ["x", "w"], ["p"]), node("Identity", ["p"], ["y"]), *nodes]
    made = model(nodes, [tensor("x", (1, 4, 7, 9))], {}, opset, w=weight, **constants)
    made.graph.output.extend(
        onnx.ValueInfoProto(name=name) for one in nodes[2:] for name in one.output
    )
    return made


def dilated(pool, **attributes):
    window = {"kernel_shape": [2, 2], "dilations": [2, 1]}
    return side_by_side([node(pool, ["p"], ["z"], **window, **attributes)], 19)


def test_a_model_at_make_model_s_defaults_is_checked_against_onnx_runtime():
    made = helper.make_model(after_a_product(node("Relu", ["p"], ["y"])).graph)
    assert untuned(made)[2].name == "ONNX Runtime"


def test_onnx_s_evaluator_stands_in_where_onnx_runtime_has_no_kernel():
    rng = np.random.default_rng(0)
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Erf", ["p"], ["e"])]
    nodes += [node("Cast", ["e"], ["c"], to=TensorProto.INT16), node("Relu", ["c"], ["r"])]
    nodes += [node("Cast", ["r"], ["d"], to=TensorProto.FLOAT), node("Add", ["d", "p"], ["y"])]
    x = np.zeros((4, 8), "float32")
    made = typed(nodes, {"x": x}, "float32", w=np.float32(rng.normal(0, 0.2, (8, 8))))
    assert untuned(made)[2].name == "ONNX's reference evaluator"


def test_with_no_independent_reference_there_is_no_check_mark():
    """TVM alone knows Scale."""
    run = wb.tune(after_a_product(node("Scale", ["p"], ["y"], scale=2.0)), "cpu", trials=1).wait()
    for result in (run.model, wb.open(run.folder).model):
        assert (result.verified, result.reference) == (None, None)
        assert "From ONNX Runtime: " in result.notes[0]
        assert "From ONNX's reference evaluator: " in result.notes[0]
    assert summary.headline(run)[2] == "outputs not checked"


def test_a_stored_run_that_was_compared_with_tvm_s_own_import_loses_its_check_mark(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/2-model", tmp_path / "run")
    stood_in = json.dumps("an unoptimised CPU build (not ONNX Runtime: Fail: [ONNXRuntimeEr)")
    events = folder / "events.jsonl"
    events.write_text(events.read_text().replace('"ONNX Runtime"', stood_in))
    run = wb.open(folder)
    assert (run.model.verified, summary.headline(run)[2]) == (None, "outputs not checked")
    assert run.model.notes[0].endswith("From ONNX Runtime: Fail: [ONNXRuntimeEr")


@pytest.mark.parametrize(
    ("made", "said"),
    [
        (resized(antialias=1), "antialias=1 of Resize (1 node)"),
        (resized(onnx.defs.onnx_opset_version(), antialias=1), "antialias=1 of Resize"),
        (resized(axes=[0, 1, 3, 2]), "axes=(0, 1, 3, 2) of Resize"),
        (dilated("MaxPool", auto_pad="SAME_UPPER"), "dilations=(2, 1) of MaxPool"),
        (dilated("AveragePool", ceil_mode=1, count_include_pad=1), "(2, 1) of AveragePool"),
        (dilated("LpPool"), "dilations=(2, 1) of LpPool"),
        (side_by_side([node("DFT", ["p"], ["z"], inverse=1, onesided=1)], 17), "onesided=1 of DFT"),
        (
            after_a_product(
                node("Unsqueeze", ["p", "first"], ["steps"]),
                node("RNN", ["steps", "W", "W"], ["y"], hidden_size=8, clip=0.5),
                first=[0],
                W=np.ones((1, 8, 8), "float32"),
            ),
            "results: clip=0.5 of RNN (1 node)",
        ),
    ],
)
def test_an_attribute_that_tvm_ignores_is_refused_by_name(made, said):
    with pytest.raises(wb.InputError) as caught:
        wb.extract(made, "cpu")
    assert said in caught.value.problem


def test_an_attribute_that_asks_for_nothing_is_accepted():
    assert wb.extract(resized(antialias=0, keep_aspect_ratio_policy="stretch"), "cpu")
    normed = node("BatchNormalization", ["p", *"gggg"], ["n"], momentum=0.99, epsilon=0.1)
    leaky = node("LeakyRelu", ["n"], ["y"], alpha=0.3)
    assert wb.extract(after_a_product(normed, leaky, g=np.ones(8, "float32")), "cpu")


@pytest.mark.parametrize(
    "last",
    [
        node("Clip", ["p", "bound"], ["y"]),
        node("Clip", ["p", "", "bound"], ["y"]),
        node("LogSoftmax", ["p"], ["y"], axis=0),
        node("Softplus", ["p"], ["y"]),
        node("CumSum", ["p", "axis"], ["y"]),
        node("GatherND", ["p", "places"], ["y"]),
        node("ScatterND", ["p", "places", "values"], ["y"]),
    ],
    ids=lambda last: last.op_type,
)
def test_one_bound_large_values_and_negative_indices_are_imported_rightly(last):
    constants = {
        "bound": np.float32(0.5),
        "axis": [1],
        "places": [[-1, 2], [1, -3]],
        "values": np.float32([1e4, 2e4]),
    }
    constants["w"] = np.eye(8, dtype="float32") * 300
    nodes = [node("MatMul", ["x", "w"], ["p"]), last]
    assert untuned(model(nodes, [tensor("x", (4, 8))], {}, **constants))[2].name == "ONNX Runtime"


def test_a_split_may_count_its_outputs():
    halves = node("Split", ["p"], ["a", "b"], axis=1, num_outputs=2)
    made = after_a_product(halves, node("Sub", ["a", "b"], ["y"]))
    made.opset_import[0].version = 18
    assert untuned(made)[2].name == "ONNX Runtime"


def test_a_dynamically_quantised_model_tunes_and_matches(tmp_path):
    plain = model([node("MatMul", ["x", "w"], ["y"])], [tensor("x", (8, 64))], {"w": (64, 32)})
    quantize_dynamic(save(plain, tmp_path / "plain.onnx"), tmp_path / "int8.onnx")
    result = wb.tune(tmp_path / "int8.onnx", "cpu", trials=2).wait().model
    assert "int8" in result.layers[0].description
    assert (result.verified, result.reference) == (True, "ONNX Runtime")


def test_a_dynamically_quantised_convnet_matches(tmp_path):
    quantize_dynamic(save(convnet(), tmp_path / "plain.onnx"), tmp_path / "int8.onnx")
    assert untuned(tmp_path / "int8.onnx")[2].name == "ONNX Runtime"


@pytest.mark.parametrize(
    ("a", "b", "points"),
    [
        (((2, 3, 32), "uint8"), ((32, 16), "int8"), [200, np.arange(-8, 8)]),
        (((2, 3, 32), "int8"), ((2, 32, 5), "uint8"), [-7, 255]),
        (((32,), "uint8"), ((32, 16), "uint8"), [3]),
    ],
)
def test_integer_products_are_exact_for_any_types_and_zero_points(a, b, points):
    x, rng = np.zeros(*a), np.random.default_rng(0)
    w = rng.integers(0, 256, b[0]).astype(b[1])
    given = {name: np.array(one, of.dtype) for name, one, of in zip("pq", points, (x, w))}  # noqa: B905
    product = node("MatMulInteger", ["x", "w", *given], ["y"])
    tasks, (ours,), _ = untuned(typed([product], {"x": x}, "int32", w=w, **given))
    x = agreement.sample_inputs(tasks.imported.inputs)["x"]
    assert np.array_equal(ours, (x.astype(int) - given["p"]) @ (w.astype(int) - given.get("q", 0)))


@pytest.mark.parametrize(
    ("data", "weight", "groups"),
    [("uint8", "uint8", 1), ("uint8", "uint8", 4), ("int8", "int8", 2)],
)
def test_an_integer_convolution_takes_a_zero_point_for_each_filter(data, weight, groups):
    rng = np.random.default_rng(0)
    w, q = (rng.integers(0, 256, dims).astype(weight) for dims in ((4, 4 // groups, 3, 3), 4))
    conv = node("ConvInteger", ["x", "w", "p", "q"], ["y"], pads=[1] * 4, group=groups)
    x, p = np.zeros((1, 4, 6, 6), data), np.array(7, data)
    tasks, (ours,), _ = untuned(typed([conv], {"x": x}, "int32", w=w, p=p, q=q))
    x = agreement.sample_inputs(tasks.imported.inputs)["x"].astype(int) - p
    windows = sliding_window_view(np.pad(x[0], [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    filters = (w.astype(int) - q[:, None, None, None]).reshape(groups, -1, *w.shape[1:])
    sums = np.einsum("gcyxij,gfcij->gfyx", windows.reshape(groups, -1, 6, 6, 3, 3), filters)
    assert np.array_equal(ours, sums.reshape(1, 4, 6, 6))


@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize(
    ("op", "inputs", "right"),
    [
        ("MatMulInteger", "x,w,zero", 255 * 127 * 32),
        ("ConvInteger", "x,w,zero", 255 * 127 * 32),
        ("QLinearMatMul", "x,one,zero,w,one,point,scale,zero", 100),
        ("QLinearConv", "x,one,zero,w,one,point,scale,zero", 100),
        ("QGemm", "x,one,zero,w,one,point,,scale,zero", 100),
        ("QAttention", "x,w,bias,one,one,,zero", 255 * 127 * 32),
    ],
)
def test_the_references_sums_of_the_largest_bytes_do_not_saturate(op, inputs, right, as_node):
    shapes = ((1, 32, 1, 1), (48, 32, 1, 1)) if "Conv" in op else ((1, 32), (32, 48))
    x, w = np.full(shapes[0], 255, "uint8"), np.full(shapes[1], 127, "int8")
    more = {"domain": "com.microsoft"} if op in ("QGemm", "QAttention") else {}
    if op == "QAttention":
        x, more["num_heads"] = x[None], 1
    constants = {"zero": np.uint8(0), "point": np.int8(0), "bias": np.zeros(48, "float32")}
    constants |= {"one": np.float32(1), "scale": np.float32(255 * 127 * 32 / 100), "w": w}
    nodes = [node("Identity", ["given"], ["x"]), node(op, inputs.split(","), ["sums"], **more)]
    nodes.append(node("Cast", ["sums"], ["y"], to=TensorProto.FLOAT))
    if as_node:
        weights = numpy_helper.from_array(constants.pop("w"))
        nodes.insert(0, node("Constant", [], ["w"], value=weights))
    made = typed(nodes, {"given": x}, "float32", 17, **constants)
    made.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    (found,) = onnx_reference.by_onnx_runtime(made, {"given": x})
    assert set(found.flat) == {right}


def test_a_model_quantised_by_channel_with_unsigned_weights_matches(tmp_path):
    nodes = [node("Conv", ["x", "w0"], ["a"]), node("Flatten", ["a"], ["b"])]
    nodes += [node("MatMul", ["b", "w1"], ["c"]), node("Gemm", ["c", "w2"], ["y"], transB=1)]
    weights = {"w0": (4, 3, 3, 3), "w1": (16, 8), "w2": (6, 8)}
    plain = save(model(nodes, [tensor("x", (1, 3, 4, 4))], weights), tmp_path / "plain.onnx")
    samples = iter([{"x": np.random.default_rng(0).normal(size=(1, 3, 4, 4)).astype("f")}, None])
    quantize_static(
        plain,
        tmp_path / "uint8.onnx",
        SimpleNamespace(get_next=lambda: next(samples)),
        QuantFormat.QOperator,
        per_channel=True,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QUInt8,
    )
    made = {one.op_type for one in onnx.load(tmp_path / "uint8.onnx").graph.node}
    assert {"QLinearConv", "QLinearMatMul", "QGemm"} <= made
    assert untuned(tmp_path / "uint8.onnx")[2].name == "ONNX Runtime"


def test_a_user_s_own_import_gets_the_repairs(tmp_path):
    """Its input has a scale of 1, so that there are halves to round to even."""
    nodes = [node("DynamicQuantizeLinear", ["x"], ["q", "scale", "point"])]
    nodes += [node("MatMulInteger", ["q", "w", "point"], ["y"])]
    x = np.float32([[-100, 155, 0.5, 1.5, -2.5, 0.50000006]])
    path = save(typed(nodes, {"x": x}, "int32", w=np.eye(6, dtype="int8")), tmp_path / "m.onnx")
    out, _ = python(
        f"""
        import numpy as np, onnx, workbench as wb
        from tvm import relay
        from tvm.relay.frontend import from_onnx
        wb.enable_cuda()
        module, _ = from_onnx(onnx.load({str(path)!r}))
        run = relay.create_executor("graph", module).evaluate()
        print([run(np.float32(x)).numpy().tolist() for x in ({x.tolist()}, [[0] * 6])])
        """
    )
    assert json.loads(out) == [[[-100, 155, 0, 2, -2, 1]], [[0] * 6]]


@pytest.mark.parametrize("dtype", HALVES)
def test_a_half_precision_model_sums_in_float32(dtype):
    """In 16 bits, a sum of ones stops growing at 2,048 or at 256."""
    kind, terms = HALVES[dtype], 8192
    nodes = [
        node("Mul", ["x", "zero"], ["zeros"]),
        node("Add", ["zeros", "one"], ["ones"]),
        node("MatMul", ["ones", "w"], ["product"]),
        node("ReduceSum", ["ones", "last"], ["total"]),
        node("Concat", ["product", "total"], ["y"], axis=1),
    ]
    constants = {"zero": kind(0), "one": kind(1), "w": np.ones((terms, 2), kind), "last": [1]}
    made = typed(nodes, {"x": np.zeros((1, terms), kind)}, kind, **constants)
    tasks, (ours,), _ = untuned(made)
    assert ours.tolist() == [[terms] * 3]
    assert (tasks[0].op.dtype, tasks[0].op.accumulator) == (dtype, "float32")


def test_each_step_of_a_bfloat16_model_is_rounded_in_the_build_and_in_both_references():
    kind = ml_dtypes.bfloat16
    nodes = [
        node("MatMul", ["x", "w"], ["product"]),
        node("Add", ["product", "large"], ["coarse"]),
        node("Sub", ["coarse", "large"], ["y"]),
    ]
    made = typed(
        nodes, {"x": np.zeros((8, 8), kind)}, kind, w=np.eye(8, dtype=kind), large=kind(96)
    )
    tasks, (ours,), reference = untuned(made)
    x = agreement.sample_inputs(tasks.imported.inputs)["x"].astype("float32")
    (evaluated,) = onnx_reference.by_reference_evaluator(made, {"x": x})
    assert reference.name == "ONNX Runtime"
    for values in ours, reference.outputs[0], evaluated:
        np.testing.assert_array_equal(values, np.round(2 * x) / 2)


def halved(made, kind):
    for weight in made.graph.initializer:
        values = numpy_helper.to_array(weight).astype(kind)
        weight.CopyFrom(numpy_helper.from_array(values, weight.name))
    for value in (*made.graph.input, *made.graph.output):
        value.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
    made.opset_import[0].version = 22
    return made


@pytest.mark.parametrize("dtype", HALVES)
def test_a_half_precision_model_is_compared_by_its_values(dtype):
    tasks, (ours,), reference = untuned(halved(convnet(), HALVES[dtype]))
    assert {layer.op.dtype for layer in tasks.layers} == {dtype}
    assert reference.name == "ONNX Runtime"
    x = agreement.sample_inputs(tasks.imported.inputs)["x"].astype("float32")
    assert x.std() == pytest.approx(1, rel=0.1)
    (exact,) = ReferenceEvaluator(convnet()).run(None, {"x": x})
    assert np.allclose(ours, exact, atol=0.03 * np.abs(exact).max())
    assert agreement.mismatch([ours * 1.25], reference.outputs, half=True)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [*HALVES, "int8"])
def test_models_of_narrow_types_on_the_gpu(dtype, tmp_path):
    path = tmp_path / "net.onnx"
    if dtype == "int8":
        quantize_dynamic(save(convnet(), tmp_path / "plain.onnx"), path)
    else:
        save(halved(convnet(), HALVES[dtype]), path)
    result = wb.tune(path, "gpu", trials=12).wait().model
    assert (result.verified, result.reference) == (True, "ONNX Runtime")


@pytest.mark.parametrize(
    ("last", "opset", "scale"),
    [
        (node("LogSoftmax", ["p"], ["y"]), 11, 300),
        (node("LpPool", ["p"], ["y"], p=3, kernel_shape=[2, 2]), 17, 1),
    ],
    ids=["older log-softmax", "odd power"],
)
def test_far_apart_and_negative_values_are_imported_rightly(last, opset, scale):
    nodes = [node("Conv", ["x", "w"], ["p"]), last]
    weight = np.float32([scale, -scale]).reshape(2, 1, 1, 1)
    made = model(nodes, [tensor("x", (1, 1, 4, 4))], {}, opset, w=weight)
    assert np.isfinite(untuned(made)[1][0]).all()


@pytest.mark.parametrize("opset", [11, 19])
def test_resizes_and_pools_of_sizes_that_do_not_divide(opset):
    rng, nodes, constants = random.Random(opset), [], {"region": np.float32([])}
    for name in "abcdefghijkl":
        scales = rng.choices([0.2, 1 / 3, 0.5, 0.7, 1, 1.5, 1.7, 2, 2.345], k=2)
        constants[f"scales_{name}"] = np.float32([1, 1, *scales])
        how = {
            "mode": rng.choice(["nearest", "linear", "cubic"]),
            "coordinate_transformation_mode": rng.choice(
                ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
            ),
        }
        inputs = ["p", "region" * (opset < 13), f"scales_{name}"]
        nodes.append(node("Resize", inputs, [f"resized_{name}"], **how))
        size, pool = rng.randint(2, 4), rng.choice(["MaxPool", "AveragePool"])
        window = {"kernel_shape": [size] * 2, "pads": rng.choices(range(size), k=2) * 2}
        strides = rng.choices(range(2, 5), k=2)
        nodes.append(node(pool, ["p"], [f"pooled_{name}"], strides=strides, ceil_mode=1, **window))
    made = side_by_side(nodes, opset, **constants)
    assert untuned(made)[2].name == "ONNX Runtime"


def test_a_norm_over_a_convolution_s_channels_has_a_variance_of_one():
    nodes = [
        node("ReduceMean", ["p"], ["pooled"], axes=[2, 3], keepdims=0),
        node("LayerNormalization", ["pooled", "ones"], ["normed"], epsilon=1e-12),
    ]
    normed = untuned(side_by_side(nodes, 17, ones=np.ones(4, "float32")))[1][2]
    assert normed.var() == pytest.approx(1, rel=1e-4)


def test_a_group_norm_of_opset_18_has_a_weight_for_each_group():
    norm = node("GroupNormalization", ["p", "scale", "bias"], ["normed"], num_groups=2)
    made = side_by_side([norm], 18, scale=np.float32([2, -3]), bias=np.float32([10, 20]))
    groups = untuned(made)[1][1].reshape(2, -1)
    np.testing.assert_allclose([groups.mean(1), groups.std(1)], [[10, 20], [2, 3]], rtol=1e-3)


def test_resizes_of_any_axis_by_any_rule_for_ties_and_edges():
    rng, nodes, constants = random.Random(0), [], {}
    placings = "half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"
    for name in "abcdefghijklmnopqrst":
        how = {
            "mode": rng.choice(["nearest", "nearest", "linear", "cubic"]),
            "coordinate_transformation_mode": rng.choice(placings),
            "nearest_mode": rng.choice(
                ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
            ),
        }
        if how["mode"] == "cubic":
            how |= {"exclude_outside": 1, "cubic_coeff_a": -0.5}
        channels = rng.choice([1, 2]) if how["mode"] == "nearest" else 1
        constants[name * 2] = np.float32([1, channels, *rng.choices([0.5, 0.6, 1.2, 2], k=2)])
        nodes.append(node("Resize", ["p", "", name * 2], [name * 3], **how))
    assert untuned(side_by_side(nodes, 19, **constants))[2].name == "ONNX Runtime"


@pytest.mark.parametrize(
    ("opset", "op", "scales"), [(9, "Upsample", [1.5, 1.7]), (10, "Resize", [0.6, 2])]
)
def test_the_oldest_resizes_round_their_sizes_down(opset, op, scales):
    nodes = [node(op, ["p", "scales"], [mode], mode=mode) for mode in ("nearest", "linear")]
    made = side_by_side(nodes, opset, scales=np.float32([1, 1, *scales]))
    assert untuned(made)[2].name == "ONNX Runtime"


def test_forms_of_newer_opsets_are_imported_rightly():
    nodes = [
        node("Constant", [], ["three"], value_float=3.0),
        node("Constant", [], ["order"], value_ints=[3, 2, 1, 0]),
        node("Pad", ["p", "pads", "three", "order"], ["padded"]),
        node("Pad", ["p", "crops"], ["wrapped"], mode="wrap"),
        node("Cast", ["p"], ["double"], to=TensorProto.DOUBLE, saturate=1),
        node("ReduceL1", ["p", "none"], ["total"]),
        node("LpPool", ["p"], ["pooled"], kernel_shape=[2, 2], dilations=[1, 1]),
        node("Unsqueeze", ["p", "last"], ["real"]),
        node("DFT", ["real"], ["along_rows"]),
        node("DFT", ["real", "", "two"], ["along_columns"]),
    ]
    constants = {"pads": [1, 2, 0, 0, 3, 0, 0, 0], "crops": [0, 0, -1, 2, 0, 0, 2, -2]}
    constants |= {"none": np.int64([]), "last": [-1], "two": 2}
    assert untuned(side_by_side(nodes, 20, **constants))[2].name == "ONNX Runtime"


@pytest.mark.parametrize("kind", ["INT4", "UINT4", "FLOAT8E4M3FN"])
def test_a_type_that_tvm_would_misread_is_refused_by_name(kind):
    there = node("Cast", ["p"], ["narrow"], to=getattr(TensorProto, kind))
    back = node("Cast", ["narrow"], ["y"], to=TensorProto.FLOAT)
    with pytest.raises(wb.InputError, match=f"cannot compute with: {kind.lower()}$"):
        wb.extract(after_a_product(there, back), "cpu")


def test_an_unknown_type_and_an_input_of_text_are_named():
    with pytest.raises(wb.InputError, match=r"cannot compute with: type number 99$"):
        wb.extract(after_a_product(node("Cast", ["p"], ["y"], to=99)), "cpu")
    made = after_a_product(node("Relu", ["p"], ["y"]))
    made.graph.input.append(tensor("words", [1], TensorProto.STRING))
    with pytest.raises(wb.InputError, match="its input words is not a tensor of numbers"):
        wb.extract(made, "cpu")


def test_a_user_s_own_build_narrows_doubles_and_divides_by_extremes(tmp_path):
    nodes = [
        node("Cast", ["x"], ["y"], to=TensorProto.FLOAT16),
        node("Mod", ["x", "divisors"], ["left"]),
        node("MeanVarianceNormalization", ["x"], ["normed"], axes=[0]),
    ]
    x, divisors = np.float64([[0.75, -3, 1000]]), np.float64([np.inf, 2, 3e-15])
    made = typed(nodes, {"x": x}, "float16", divisors=divisors)
    made.graph.output.extend(onnx.ValueInfoProto(name=name) for name in ("left", "normed"))
    out, _ = python(
        f"""
        import numpy as np, onnx, workbench as wb
        from tvm import relay
        wb.prepare_tvm()
        module, _ = relay.frontend.from_onnx(onnx.load({str(save(made, tmp_path / "m.onnx"))!r}))
        results = relay.create_executor("graph", module).evaluate()(np.float64({x.tolist()}))
        print([one.numpy().tolist() for one in results])
        """
    )
    assert json.loads(out) == [x.tolist(), (x % divisors).tolist(), [[0, 0, 0]]]
