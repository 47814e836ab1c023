"""Reading models, and listing their layers."""

import gzip
import pickle

import numpy as np
import pytest
from networks import after_a_product, attention, convnet, model, node, save, tensor
from onnx import helper, numpy_helper
from support import python, until

import workbench as wb
from workbench.engine import agreement


def refusal(given, field="model", **options):
    with pytest.raises(wb.InputError) as caught:
        wb.extract(given, "cpu", **options)
    assert caught.value.field == field
    return caught.value.problem


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return save(convnet("batch"), tmp_path_factory.mktemp("models") / "net.onnx")


def test_layers_are_distinct_counted_and_in_order(file):
    tasks = wb.extract(str(file), "h100", shapes={"batch": 2})
    first, twice, dense = tasks.layers
    assert [layer.count for layer in tasks.layers] == [1, 2, 1]
    assert twice.op == wb.ops.conv2d((2, 16, 28, 28), (16, 16, 3, 3), padding=1)
    assert dense.op == wb.ops.dense((2, 16), (10, 16))
    ours = [f"conv2d_{name}.workbench" for name in ("fma", "mma", "wgmma")]
    stock = ["conv2d_nchw.cuda", "conv2d_nchw_winograd.cuda"]
    assert [task.name for task in twice.tasks] == stock + ours
    total = first.op.flop + 2 * twice.op.flop + dense.op.flop
    assert (twice.share_of, twice.share) == ("FLOPs", pytest.approx(2 * twice.op.flop / total))
    assert "share of FLOPs" in tasks._repr_html_()
    assert "__global__" in tasks["conv2d_nchw.cuda@1"].kernel().source
    assert tasks["dense_small_batch.gpu"].layer == 2
    with pytest.raises(wb.InputError, match=r"conv2d_nchw.cuda@0, conv2d_nchw.cuda@1"):
        tasks["conv2d_nchw.cuda"]


def test_the_tasks_are_those_that_autotvm_extracts(file):
    from tvm import autotvm

    from workbench.engine.relay.user_objects import workload_of

    tasks = wb.extract(file, "cpu", shapes={"x": (1, 3, 28, 28)})
    stock = autotvm.task.extract_from_program(*tasks.to_relay(), tasks[0].target.tvm)
    assert {(task.name, task.args) for task in tasks} == set(map(workload_of, stock))
    assert [task.name for task in tasks if task.is_ours] == ["dense_packed.workbench"]


def test_measuring_turns_shares_of_flops_into_shares_of_time(file):
    layers = wb.extract(file, "cpu", shapes={"batch": 1}).measure().layers
    times = np.array([layer.count * layer.untuned_seconds for layer in layers])
    assert {layer.share_of for layer in layers} == {"time"}
    assert [layer.share for layer in layers] == pytest.approx(times / times.sum())


def test_shares_are_not_measured_for_a_target_that_cannot_run(file, no_gpu):
    with pytest.raises(wb.UnavailableError, match="GPU"):
        wb.extract(file, "h100", shapes={"batch": 2}).measure()


def test_dynamic_dimensions_are_asked_for():
    asked = refusal(attention(), "shapes")
    assert "tokens (dimension 1 of ids, mask)" in asked
    assert "shapes={'batch': 1, 'tokens': 1}" in asked
    assert "x[0] (dimension 0 of x)" in refusal(convnet(None), "shapes")
    assert "the whole shape of x" in refusal(after_a_product(dims=None), "shapes")
    # One input's shape settles the names that it shares with another.
    tasks = wb.extract(attention(), "cpu", shapes={"ids": (1, 24)})
    assert [(layer.count, layer.op.name, layer.op.data) for layer in tasks.layers] == [
        (2, "dense", (24, 64)),
        (1, "batch_matmul", (1, 24, 64)),
        (1, "softmax", (1, 24, 24)),
    ]


@pytest.mark.parametrize(
    ("shapes", "said"),
    [
        ({"bacth": 1}, "Did you mean batch?"),
        ({"batch": 0}, "1 or more"),
        ({"batch": "many"}, "batch"),
        ({"batch": (1, 2)}, "one number"),
        ({"batch": 2**40}, "elements"),
        ({"x": (1, 3, 32, 32)}, "batch×3×28×28 in the model"),
        ({"x": (1, 3, 28, 28), "batch": 2}, "both 1 and 2"),
        ((1, 3, 28, 28), "needs a dict"),
    ],
)
def test_wrong_shapes_are_explained(file, shapes, said):
    assert said in refusal(file, "shapes", shapes=shapes)


def test_every_unsupported_operator_is_named_before_any_size_is_asked_for():
    made = after_a_product(
        node("Det", ["p"], ["a"]),
        node("Det", ["a"], ["b"]),
        node("Relu", ["b"], ["c"], domain="acme"),
        node("RegexFullMatch", ["c"], ["y"]),
        dims=("n", 8),
        opset=23,
    )
    assert "Det (2 nodes), acme.Relu (1 node), RegexFullMatch (1 node)" in refusal(made)


def test_what_cannot_be_tuned_is_named():
    assert "Reshape (node flat)" in refusal(
        after_a_product(node("Reshape", ["p"], ["y"], name="flat"))
    )
    found = node("NonZero", ["p"], ["n"]), node("Cast", ["n"], ["y"], to=1)
    assert "argwhere" in refusal(after_a_product(*found))
    made = after_a_product(node("Relu", ["x"], ["y"]))
    assert "no layer with a template" in refusal(made)
    way = helper.make_graph([node("Neg", ["p"], ["z"])], "way", [], [tensor("z", (4, 8))])
    branch = (
        node("ReduceSum", ["p"], ["s"], keepdims=0),
        node("Cast", ["s"], ["c"], to=9),
        node("If", ["c"], ["y"], then_branch=way, else_branch=way),
    )
    assert "a branch or a loop" in refusal(after_a_product(*branch))


class _Trap:
    def __reduce__(self):
        return open, (self.path, "w")


def test_files_that_are_no_model_are_refused(file, tmp_path):
    trap, whole = _Trap(), file.read_bytes()
    trap.path = str(tmp_path / "sprung")
    contents = {
        "empty": b"",
        "cut short": whole[: len(whole) // 2],
        "not an ONNX model": b"name,size\nconv,3\n",
        "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
        "gzip": gzip.compress(whole),
        "a pickle": pickle.dumps(trap),
    }
    for said, content in contents.items():
        (path := tmp_path / f"{len(content)}.onnx").write_bytes(content)
        assert said in refusal(path)
    assert not (tmp_path / "sprung").exists()
    assert "there is no file" in refusal(tmp_path / "absent.onnx")
    assert f"is a folder; name an ONNX file, such as {file}" in refusal(file.parent)
    with (tmp_path / "huge.onnx").open("wb") as huge:
        huge.truncate(2**31)
    assert "is the most" in refusal(tmp_path / "huge.onnx")


def test_weights_in_another_file(tmp_path):
    options = {"save_as_external_data": True, "location": "net.data", "size_threshold": 0}
    path = save(convnet("batch"), tmp_path / "net.onnx", **options)
    assert len(wb.extract(path, "cpu", shapes={"batch": 1}).layers) == 3
    weights = tmp_path / "net.data"
    weights.write_bytes(weights.read_bytes()[:100])
    assert "cannot read the weights" in refusal(path, shapes={"batch": 2})
    weights.unlink()
    assert "keeps its weights in net.data" in refusal(path, shapes={"batch": 3})


def test_a_file_that_was_saved_again_is_read_again(tmp_path):
    for rows in (4, 6):
        made = after_a_product(node("Relu", ["p"], ["y"]), dims=(rows, 8))
        assert wb.extract(save(made, tmp_path / "net.onnx"), "cpu")[0].op.data == (rows, 8)


def outside(path, scale=1):
    """A product whose weights are all `scale`, and are kept in net.data."""
    made = model([node("MatMul", ["x", "w"], ["y"])], [tensor("x", (4, 32))], {})
    made.graph.initializer.append(numpy_helper.from_array(np.full((32, 32), scale, "float32"), "w"))
    return save(made, path, save_as_external_data=True, location="net.data")


def weights_of(tasks):
    return {float(value) for one in tasks.to_relay()[1].values() for value in one.numpy().flat}


def test_weights_that_were_written_again_are_read_again(tmp_path):
    path = outside(tmp_path / "net.onnx")
    before = wb.extract(path, "cpu")
    assert wb.extract(path, "cpu").imported is before.imported
    np.full((32, 32), 2, "float32").tofile(tmp_path / "net.data")
    after = wb.extract(path, "cpu")
    assert (weights_of(before), weights_of(after)) == ({1}, {2})
    assert before.outline != after.outline  # So the panel shows no old run as the new file's.


def test_weights_behind_links_as_in_a_hugging_face_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    outside(blobs / "net.onnx", 3)
    for name, blob in (("net.onnx", "a1"), ("net.data", "b2")):
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    (tmp_path / "backup").hardlink_to(blobs / "b2")
    assert weights_of(wb.extract(snapshot / "net.onnx", "cpu")) == {3}

    (tmp_path / "elsewhere").write_bytes((blobs / "b2").read_bytes())
    (snapshot / "net.data").unlink()
    (snapshot / "net.data").symlink_to(tmp_path / "elsewhere")
    assert f"and leads to {tmp_path / 'elsewhere'}" in refusal(snapshot / "net.onnx")


def test_the_panel_reads_a_file_that_was_written_again(tmp_path):
    def write(rows):
        return save(
            after_a_product(node("Relu", ["p"], ["y"]), dims=(rows, 8)), tmp_path / "n.onnx"
        )

    def rows():
        return panel.tasks and panel.tasks[0].op.data[0]

    panel = wb.Workbench(write(4), "cpu")
    until(lambda: rows() == 4)
    write(6)
    panel._form.model._file.control._handle_custom_msg({"event": "submit"}, [])
    until(lambda: rows() == 6)
    write(2)
    panel._launcher._tune.click()
    run = until(lambda: panel.run)
    run.stop()
    assert run.wait().tasks[0].op.data == (2, 8)


def test_a_relay_module_a_function_and_a_pair():
    import tvm
    from tvm import relay

    x, w = relay.var("x", shape=(relay.Any(), 8)), relay.var("w", shape=(8, 8))
    function = relay.Function([x, w], relay.nn.dense(relay.nn.dense(x, w), w))
    params, shapes = {"w": np.ones((8, 8), "float32")}, {"x[0]": 4}
    module = tvm.IRModule.from_expr(function)
    for made, given in ((function, None), (module, params), ((module, params), None)):
        (layer,) = wb.extract(made, "cpu", shapes=shapes, params=given).layers
        assert (layer.count, layer.op) == (2, wb.ops.dense((4, 8), (8, 8)))
    assert "x[0]" in refusal(module, "shapes")
    assert "takes 8×8 float32" in refusal(module, "params", params={"w": np.ones((8, 8))})
    assert "unknown parameter" in refusal(module, "params", params={"v": params["w"]})
    assert "relay.Function" in refusal(relay.nn.relu(x))
    bad = relay.var("bad", shape=(8, 9))
    assert "types do not fit" in refusal(relay.Function([w, bad], w + bad))


def test_a_layer_that_no_op_fits_and_a_function_that_is_called_twice():
    import tvm
    from tvm import relay

    x, w, a, b = (relay.var(name, shape=(8, 8), dtype="float64") for name in "xwab")
    product = relay.GlobalVar("product")
    main = relay.Function([x, w], product(product(x, w), w))
    module = tvm.IRModule({product: relay.Function([a, b], relay.nn.dense(a, b)), "main": main})
    (layer,) = wb.extract(module, "cpu").layers
    assert (layer.count, layer.op, layer.description) == (2, None, "dense 8×8 by 8×8, float64")


@pytest.mark.parametrize(
    ("dtype", "units", "processor", "template"),
    [
        ("int8", 32, "skylake-avx512", "dense_int8.x86"),
        ("int8", 30, "skylake-avx512", "dense_int8.x86"),
        ("uint8", 32, "skylake-avx512", "dense_int8.x86"),
        ("uint8", 30, "skylake-avx512", "dense_pack.x86"),
        ("int8", 32, "core-avx2", "dense_pack.x86"),
    ],
)
def test_an_integer_dense_has_the_task_that_a_build_asks_for(dtype, units, processor, template):
    import tvm
    from tvm import autotvm, relay

    from workbench.engine.relay.templates import plain

    x = relay.var("x", shape=(4, 64), dtype=dtype)
    product = relay.nn.dense(x, relay.const(np.ones((units, 64), "int8")), out_dtype="int32")
    function = relay.Function([x], product)
    tasks = wb.extract(function, f"llvm -mtriple=x86_64-linux-gnu -mcpu={processor}")
    (task,) = (task for task in tasks if task.default)
    with autotvm.FallbackContext() as asked, tvm.transform.PassContext(opt_level=3):
        relay.build(tvm.IRModule.from_expr(function), task.target.tvm)
    assert task.name == template
    assert (task.name, *task.args) in {plain(workload) for _, workload in asked.memory}


def test_without_onnx_the_message_says_what_to_install(file, tmp_path):
    (tmp_path / "onnx.py").write_text("raise ImportError")
    out, _ = python(
        f"""
        import sys, workbench as wb
        sys.path.insert(0, {str(tmp_path)!r})
        try:
            wb.extract({str(file)!r}, "cpu")
        except wb.UnavailableError as error:
            print(error, "tvm" in sys.modules)
        """
    )
    assert out.endswith("pip install onnx onnxruntime False\n")


def test_outputs_agree_only_within_rounding():
    expected = np.random.default_rng(0).normal(size=1000).astype("float32")
    assert agreement.mismatch([expected * (1 + 1e-5)], [expected]) is None
    for value in (expected[7] + 0.02, np.nan):
        wrong = expected.copy()
        wrong[7] = value
        assert "1 of the 1,000 values" in agreement.mismatch([wrong], [expected])
    assert agreement.mismatch([np.array([10_001])], [np.array([10_000])])
    assert agreement.tells_nothing([np.full(3, np.nan), np.zeros(3)])
