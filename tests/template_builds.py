"""A user's own builds with the workbench's CUDA templates. Tests run this in its own process."""

import numpy as np
import tvm
from tvm import autotvm, relay
from tvm.contrib import graph_executor

import workbench as wb
from workbench import templates
from workbench.engine.relay import extraction, our_templates

wb.enable_cuda()


def _network():
    data = relay.var("data", shape=(2, 5, 13, 11))
    weights = relay.var("first", shape=(24, 5, 3, 3)), relay.var("second", shape=(24, 24, 1, 1))
    first = relay.nn.conv2d(data, weights[0], padding=1, channels=24, kernel_size=3)
    first = relay.nn.relu(relay.nn.bias_add(first, relay.var("bias", shape=(24,))))
    second = relay.nn.conv2d(first, weights[1], channels=24, kernel_size=1) + first
    flat = relay.nn.batch_flatten(relay.nn.max_pool2d(second, (2, 2), (2, 2)))
    return relay.nn.dense(flat, relay.var("last", shape=(37, 720)))


def _product():
    return relay.nn.dense(relay.var("data", shape=(35, 100)), relay.var("weight", shape=(70, 100)))


def _with_itself():
    data = relay.var("data", shape=(35, 100))
    return relay.nn.dense(data, data)


# Each with the number of its products.
GRAPHS = {
    "a network": (_network, 3),
    "one tensor for both factors": (_with_itself, 1),
    "an op that cannot be fused": (lambda: relay.cos(_product() * relay.const(0.1)), 1),
    "a scale for each row": (lambda: _product() * relay.var("scale", shape=(35, 1)), 1),
    "a result that is broadcast": (lambda: _product() + relay.var("more", shape=(3, 35, 70)), 1),
    "a result that is reshaped": (lambda: relay.reshape(relay.tanh(_product()), (70, 35)), 1),
}


def records(module, target, suffix, **pinned):
    """For each product, the first suggestion of the template `suffix` that has those values."""
    for task in autotvm.task.extract_from_program(module, {}, target):
        if task.name.endswith(f"_{suffix}.workbench"):
            ours = our_templates.template_of(task)
            valid = (one | pinned for one in ours.suggestions if not ours.objection(one | pinned))
            entities = [(name, "ot", value) for name, value in next(valid).items()]
            config = {"index": 0, "code_hash": None, "entity": entities}
            trial = task.target, task, autotvm.task.ConfigEntity.from_json_dict(config)
            record = autotvm.MeasureInput(*trial), autotvm.MeasureResult((1e-6,), 0, 0, 0)
            yield autotvm.record.decode(autotvm.record.encode(*record))


def build(module, target, log=(), params=None):
    relay.backend.te_compiler.get().clear()
    with autotvm.apply_history_best(list(log)), tvm.transform.PassContext(opt_level=3):
        return relay.build(module, target, params=params)


def output(built, device, **inputs):
    executor = graph_executor.GraphModule(built["default"](device))
    executor.run(**inputs)
    return executor.get_output(0).numpy()


def graph_case(name, target, suffix):
    """The module, its inputs, and its build with every product by that template."""
    make, products = GRAPHS[name]
    module, rng = (
        relay.transform.InferType()(tvm.IRModule.from_expr(make())),
        np.random.default_rng(0),
    )
    inputs = {
        one.name_hint: rng.normal(size=one.checked_type.concrete_shape).astype("float32") / 3
        for one in module["main"].params
    }
    constants = {name: value for name, value in inputs.items() if name != "data"}
    built = build(module, target, records(module, target, suffix), constants)
    source = built.get_lib().imported_modules[0].get_source("cu")
    assert source.count("as a matrix product") == products, name
    return module, inputs, built


def graphs_match_the_cpu(target):
    for name in GRAPHS:
        for suffix in ("fma", "mma"):
            module, inputs, built = graph_case(name, target, suffix)
            expected = output(build(module, "llvm"), tvm.cpu(), **inputs)
            actual = output(built, tvm.cuda(), data=inputs["data"])
            np.testing.assert_allclose(
                actual, expected, atol=1e-5 * abs(expected).max(), err_msg=name
            )


def nans_come_through(target):
    """A ReLU, a clip and a maximum, each fused into a template's kernel."""
    other = relay.var("other", shape=(35, 70))
    ends = relay.nn.relu(_product()), relay.clip(_product(), 0, 6), relay.maximum(_product(), other)
    data, weight, other = (np.ones(one, "float32") for one in ((35, 100), (70, 100), (35, 70)))
    data[3, 5] = other[4] = np.nan
    for end, rows in zip(ends, ([3], [3], [3, 4]), strict=True):
        module = tvm.IRModule.from_expr(end)
        built = build(module, target, records(module, target, "mma"))
        assert built.get_lib().imported_modules[0].get_source("cu").count("__global__") == 1
        inputs = {"data": data, "weight": weight} | ({"other": other} if 4 in rows else {})
        is_nan = np.isnan(output(built, tvm.cuda(), **inputs))
        assert (is_nan == np.isin(range(35), rows)[:, None]).all()


def op_build(op, target, suffix, **pinned):
    module = extraction.relay_module(op)
    with our_templates.allowing_tf32(op.allows_tf32):
        log = list(records(module, target, suffix + "_tf32" * op.allows_tf32, **pinned))
        assert [trial.task.name in templates.OFFERS for trial, _ in log] == [True]
        return build(module, target, log)


def float32_errors(target, suffix):
    """Relative errors of sums of 4,096 terms, at several scales and for terms of one sign."""
    built = op_build(wb.ops.dense("96x4096", "80x4096"), target, suffix, split=1)
    rng = np.random.default_rng(0)

    def error(data, weight):
        data, weight = data.astype("float32"), weight.astype("float32")
        exact = data.astype("float64") @ weight.astype("float64").T
        actual = output(built, tvm.cuda(), data=data, weight=weight)
        return float(np.linalg.norm(actual - exact) / np.linalg.norm(exact))

    data, weight = rng.normal(size=(96, 4096)), rng.normal(size=(80, 4096))
    scales = (1, 1), (1e-30, 1), (1e30, 1e-30), (1e15, 1e15), (1e-15, 1e-15), (1e-36, 1e20)
    scales += (1e20, 3e-38), (1e36, 1e-36)
    errors = {f"{a:g} by {b:g}": error(a * data, b * weight) for a, b in scales}
    errors["positive"] = error(abs(data), abs(weight))
    errors["many scales"] = error(data * 10 ** rng.uniform(-8, 8, data.shape), weight)
    data[3, 5] = np.inf
    row = output(built, tvm.cuda(), data=data.astype("float32"), weight=weight.astype("float32"))[3]
    assert (row == np.inf * weight[:, 5]).all()
    return errors
