"""PyTorch models in, and tuned functions out, with the real PyTorch."""

import io
import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import python

import workbench as wb
from workbench.models import pt2_files

pytestmark = pytest.mark.pytorch


@pytest.fixture(autouse=True, scope="module")
def torch():
    import torch

    with torch.no_grad():
        yield torch


def block(torch):
    """A transformer's, with dropout and in training mode, as a user forgets it."""
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.LayerNorm(32), nn.RMSNorm(32)
            self.qkv, self.drop = nn.Linear(32, 64), nn.Dropout(0.5)

        def forward(self, x, unused, *, seen):
            parts = (
                self.qkv(self.first(x)).unflatten(-1, (8, 8)).transpose(1, 2).split([4, 2, 2], 1)
            )
            mixed = nn.functional.scaled_dot_product_attention(
                *parts, seen[:, None, None], enable_gqa=True
            )
            hidden = self.drop(self.second(x + mixed.transpose(1, 2).flatten(2)))
            return {"hidden": hidden, "more": (hidden.flatten(1), x, hidden.softmax(-1))}

    torch.manual_seed(0)
    return Block()


def inputs_of_block(torch):
    seen = torch.arange(10) < torch.tensor([[7], [0]])
    return {"x": torch.randn(2, 10, 32), "unused": torch.ones(3), "seen": seen}


@pytest.fixture(scope="module")
def tuned(torch, tmp_path_factory):
    module, out = block(torch), tmp_path_factory.mktemp("run")
    run = wb.tune(module, "cpu", args=inputs_of_block(torch), trials=15, seed=0, out=out).wait()
    assert module.training
    return module.eval(), run


def same(torch, actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def test_a_module_is_tuned_as_our_ops_and_checked_against_itself(tuned):
    model = tuned[1].model
    assert (model.verified, model.reference, model.name) == (True, "the PyTorch module", "Block")
    ops = {layer.op.name: layer.op for layer in model.layers}
    assert {"layer_norm", "attention", "rms_norm", "softmax"} < ops.keys()
    assert (ops["attention"].group, ops["attention"].mask != "none") == (2, True)
    assert all(layer.best.verified for layer in model.layers if layer.best)
    # Whether so small a model gains as a whole, and so keeps its bests, is luck.
    assert any(one.verified and model.layers[one.task.layer].is_fused for one in tuned[1].trials)


def test_the_table_accounts_for_the_whole_model(tuned):
    model = wb.open(tuned[1].folder).model
    moves, others = model.rest
    layers = sum(one.count * one.untuned_seconds for one in model.layers)
    assert moves.before > 0
    assert layers + moves.before + others.before == pytest.approx(
        max(model.before, layers + moves.before)
    )
    shares = wb.models.layer.columns(model.layers, model.rest)["share of time"]
    assert sum(float(one[:-1]) for one in shares) == pytest.approx(100, abs=0.5)
    assert "changes of layout" in model._repr_html_()


def test_a_model_comes_back_as_a_function(torch, tuned):
    (module, run), given = tuned, inputs_of_block(torch)
    fast = run.to_torch()
    first, expected = fast(**given), module(**given)
    fast(given["x"] * 2, given["unused"], given["seen"])  # It must not overwrite the first.
    same(torch, dict(first), expected)
    assert first.hidden is first[0]
    assert first.more[1].data_ptr() != given["x"].data_ptr()
    with pytest.raises(TypeError, match="it takes x, unused, seen"):
        fast(given["x"])


def programs_pass(out):
    for command in (["make", "-s"], [sys.executable, "run.py"]):
        done = subprocess.run(command, cwd=out, capture_output=True, text=True)
        assert (done.returncode, done.stdout.count("OK: output")) == (0, 4), done.stderr


def programs_fail_on_another_output(out):
    (out / "expected_output0.npy").write_bytes((out / "expected_output3.npy").read_bytes())
    for command in (["build/main"], [sys.executable, "run.py"]):
        assert subprocess.run(command, cwd=out, capture_output=True).returncode == 1


def test_a_models_run_resumes_and_exports_from_its_folder_alone(torch, tuned, tmp_path):
    folder, out = shutil.copytree(tuned[1].folder, tmp_path / "moved"), tmp_path / "out"
    run = wb.resume(folder, trials=5).wait()
    assert (len(run.trials), run.state, run.model.verified) == (20, "finished", True)
    assert len({(one.task, one.config) for one in run.trials}) == 20
    wb.export(folder, out)
    programs_pass(out)
    given = inputs_of_block(torch)
    torch.save((given, tuned[0](**given)["hidden"]), out / "case.pt")
    python(f"""
        import sys, torch
        sys.modules["workbench"] = None
        sys.path.insert(0, {str(out)!r})
        from torch_module import load
        given, expected = torch.load({str(out / "case.pt")!r})
        torch.testing.assert_close(load()(**given).hidden, expected, atol=1e-4, rtol=1e-4)
    """)
    programs_fail_on_another_output(out)


@pytest.mark.gpu
def test_a_models_export_runs_on_a_gpu(torch, tmp_path):
    given = {name: one.cuda() for name, one in inputs_of_block(torch).items()}
    run = wb.tune(block(torch).cuda(), "gpu", args=given, trials=15, seed=0).wait()
    out = run.export(tmp_path / "out")
    programs_pass(out)
    programs_fail_on_another_output(out)


def test_a_padded_batch_comes_back_with_the_modules_own_order_keys_and_epsilon(torch):
    class Padded(torch.nn.Module):
        def forward(self, x, hidden):
            seen = (x @ x.mT).masked_fill(hidden[:, None], -torch.inf).softmax(-1) @ x
            far = torch.nn.functional.logsigmoid(x - 200)
            return {1: torch.rms_norm(seen, (4,)), 0: x / (x.abs() + 1e-8), 2: far}

    x, hidden = torch.randn(8, 2, 4).relu(), torch.arange(2) > torch.arange(8)[:, None] % 2
    run = wb.tune(Padded(), "cpu", args={"hidden": hidden, "x": x}, trials=1).wait()
    assert run.model.verified
    actual, expected = wb.open(run.folder).to_torch()(x, hidden), Padded()(x, hidden)
    same(torch, {key: actual[key] for key in expected}, expected)


def test_steps_that_tvm_lacks_or_misreads_come_back_right(torch):
    nn, functional = torch.nn, torch.nn.functional

    class Steps(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(4, 4, 1), nn.GroupNorm(2, 4)
            self.both_ways = nn.LSTM(5, 3, bidirectional=True)
            self.dilated = nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, dilation=2)
            nn.init.normal_(self.norm.weight), nn.init.normal_(self.norm.bias)

        def forward(self, image, counts):
            x = self.conv(image)
            return {
                "group norm": self.norm(x),
                "halves of a block of channels": functional.glu(x, 1),
                "circular": functional.pad(x, (1, 2, 2, 0), "circular"),
                "smallest": x.topk(2, largest=False)[0],
                "sorted": x.sort(2)[0],
                "sampled": functional.grid_sample(
                    x, x[:, :2].permute(0, 2, 3, 1), align_corners=True
                ),
                "replaced": x.slice_scatter(2 * x[:, :2], 1, 1, 3),
                "dilated": self.dilated(x),
                "ties": [
                    functional.interpolate(x.repeat(1, 1, 9, 9), scale_factor=scale, mode=mode)
                    for scale in (0.6, 1.2, 1.7)
                    for mode in ("nearest", "nearest-exact")
                ],
                "loss": functional.cross_entropy(
                    x.view(15, 4), torch.where(counts < 5, -100, counts % 4).view(-1)[:15]
                ),
                "remainder": (counts - 7) % -3,
                "both ways": self.both_ways(image[0, :2])[0],
            }

    torch.manual_seed(0)
    module, args = Steps(), (torch.randn(1, 4, 3, 5), torch.arange(16).view(2, 8))
    run = wb.tune(module, "cpu", args=args, trials=1).wait()
    assert run.model.verified
    same(torch, run.to_torch()(*args), module(*args))


def test_functions_are_right_far_from_the_values_that_a_check_draws(torch):
    functional = torch.nn.functional

    class Functions(torch.nn.Module):
        def forward(self, x, y):
            alone = torch.log1p, torch.expm1, functional.softplus, functional.logsigmoid
            paired = torch.logaddexp, torch.logaddexp2, torch.atan2
            results = [one(x.abs() if one is torch.log1p else x) for one in alone]
            return *results, *(one(x, y) for one in paired), y.logcumsumexp(-1), x @ x.mT

    sizes = torch.tensor([0, 1e-20, 1e-6, 0.3, 0.7, 12, 33, 80, 200, 1e6])
    x, y = torch.meshgrid(*[torch.cat([sizes, -sizes])] * 2, indexing="ij")
    run = wb.tune(Functions(), "cpu", args=(x, y), trials=1).wait()
    assert run.model.verified
    actual, expected = run.to_torch()(x, y), Functions()(x, y)
    torch.testing.assert_close(actual[:4], expected[:4], rtol=1e-4, atol=1e-37)
    torch.testing.assert_close(actual[4:-1], expected[4:-1], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_nan_comes_out_wherever_it_does_in_pytorch(torch, device):
    functional = torch.nn.functional

    class Extremes(torch.nn.Module):
        def forward(self, x, y):
            alone = torch.relu, functional.relu6, functional.hardsigmoid, functional.elu
            pooled = functional.max_pool2d(x[None, None], 3, 2, 1)
            paired = x.maximum(y), x.minimum(y), x.clamp(min=y), x.atan2(y), (x @ x.mT).relu()
            reduced = x.amax(0), x.amin(0), x.argmax(0), x.argmin(0), x.argmax(1)
            ranked = *x.topk(2, 0), x.topk(2, 0, largest=False)[0], *x.sort(0)
            narrow = [(one.bool(), one.argmax(0), one.relu()) for one in (x.half(), x.bfloat16())]
            left = x % y, x // y, 2.5 % x, x // 0.1, x.double() % 0.1, (x * 1e6) % 0.7
            left += (x * 3).bfloat16() % (y * 2).bfloat16(), (x.double() / 0.1).floor()
            tests = x.bool(), x != y, ~(x > 0), (x < 1).logical_not() & (y >= 0)
            return [one(x) for one in alone], pooled, paired, reduced, ranked, left, tests, narrow

    values = [-3, -1, 0, torch.inf, -torch.nan, 0.5, 7, 2, -torch.inf, 1]
    values = torch.tensor(values, device=device)
    x, y = torch.meshgrid(values, values, indexing="ij")
    examples = torch.randn(2, 10, 10, generator=torch.manual_seed(0)).to(device).unbind()
    run = wb.tune(Extremes(), {"cuda": "gpu"}.get(device, device), args=examples, trials=1).wait()
    assert run.model.verified
    torch.testing.assert_close(run.to_torch()(x, y), Extremes()(x, y), equal_nan=True)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_steps_that_share_a_kernel_are_each_rounded_to_bfloat16(torch, device):
    class Rounded(torch.nn.Module):
        def forward(self, x):
            narrow = chain = x.bfloat16()
            for _ in range(20):
                chain = chain * 1.25 - narrow
            large, nearly = narrow * 1000, (x * 1.001).bfloat16()
            rest = x - narrow.float(), (narrow + 256) - 256, large.floor(), chain
            padded = torch.nn.functional.pad(large, (1, 2)).half()
            return *rest, padded, narrow == nearly, (x / 100 + 1).bfloat16().argmax(0), x @ x.mT

    example = torch.randn(32, 32, generator=torch.manual_seed(0)).to(device)
    run = wb.tune(Rounded(), {"cuda": "gpu"}.get(device, device), args=(example,), trials=1).wait()
    assert run.model.verified
    example[0, :6] = torch.tensor([torch.nan, torch.inf, 3.4e38, 1e-30, 1 + 2**-8, 1 + 3 * 2**-8])
    actual, expected = run.to_torch()(example)[:-1], Rounded()(example)[:-1]
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    "target",
    [pytest.param("opencl", marks=pytest.mark.opencl), pytest.param("gpu", marks=pytest.mark.gpu)],
)
def test_sorts_and_running_sums_work_on_a_gpu(torch, target):
    """TVM works out the sizes of their launches only as they run."""

    class Ranked(torch.nn.Module):
        def forward(self, x):
            return x.topk(3)[0], x.sort(0)[0], x.cumsum(1), x @ x.mT

    example = torch.randn(8, 300, generator=torch.manual_seed(0))
    assert wb.tune(Ranked(), target, args=(example,), trials=1).wait().model.verified


@pytest.mark.parametrize(
    "target",
    [
        "cpu",
        pytest.param("opencl", marks=pytest.mark.opencl),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ],
)
def test_grouped_transposed_convolutions_work_on_any_target(torch, target):
    nn = torch.nn

    class Spread(nn.Module):
        def __init__(self):
            super().__init__()
            self.line = nn.ConvTranspose1d(6, 4, 4, 3, 1, output_padding=2, groups=2)
            self.volume = nn.ConvTranspose3d(6, 9, (2, 3, 3), (2, 1, 3), (0, 1, 2), (1, 0, 2), 3)
            self.depthwise = nn.ConvTranspose3d(6, 6, 2, 2, groups=6, bias=False, dilation=2)

        def forward(self, x):
            return self.line(x.flatten(2)), self.volume(x).relu(), self.depthwise(x), x @ x.mT

    example = torch.randn(2, 6, 3, 4, 5, generator=torch.manual_seed(0))
    assert wb.tune(Spread(), target, args=(example,), trials=1).wait().model.verified


def test_large_integers_masked_rows_and_repeated_clamps_come_back_exactly(torch):
    class Exact(torch.nn.Module):
        def forward(self, n, x):
            divided = [torch.div(n, -7, rounding_mode=way) for way in ("floor", "trunc")]
            powers = n.clamp(-2999, 2999) ** 5, 3 ** (n % 30)
            clamped = x.clamp(-100, 100), x.clamp(0, 50), x.clamp(2, 1)
            extremes = x.argmax(-1), (-x).argmin(-1), x.amax(-1), (-x).amin(-1), x.logsumexp(-1)
            return *divided, *powers, *clamped, *extremes, x.round(), (x > 0) + (x > 1), x @ x.mT

    n = torch.tensor([0, -13, 29, 2**24 + 1, -(2**31) - 1, 2**53 + 1])
    rows = [[-torch.inf] * 4, [torch.finfo().min] * 4, [0.5, 1.5, -2.5, 2**23 + 1]]
    x = torch.tensor([*rows, [0.49999997, 70, 500, torch.inf]])
    run = wb.tune(Exact(), "cpu", args=(n, x), trials=1).wait()
    assert run.model.verified
    torch.testing.assert_close(run.to_torch()(n, x)[:-1], Exact()(n, x)[:-1], rtol=0, atol=0)


def test_a_pool_s_own_divisor_is_refused_by_name(torch):
    pooled = torch.nn.Sequential(
        torch.nn.Conv2d(2, 2, 1), torch.nn.AvgPool2d(2, divisor_override=3)
    )
    with pytest.raises(wb.InputError, match="divisor_override"):
        wb.extract(pooled, "cpu", args=(torch.ones(1, 2, 4, 4),))


def test_an_op_comes_back_as_a_function(torch, monkeypatch):
    op = wb.ops.dense("4x96", "40x96", bias=True)
    fast = wb.extract(op, "cpu")["dense_packed.workbench"].tune(trials=2).wait().to_torch()
    x, weight, bias = torch.randn(4, 96), torch.randn(40, 96), torch.randn(40)
    prepare, packings = fast._prepare.run, []
    monkeypatch.setattr(fast._prepare, "run", lambda: packings.append(prepare()))
    for data in (x, x.T.contiguous().T, torch.randn(385)[1:].view(4, 96), x[:1].expand(4, 96)):
        same(torch, fast(data, weight, bias), data @ weight.T + bias)
    assert len(packings) == 1
    for changed in (weight.mul_(2), torch.randn(96, 40).T):
        same(torch, fast(x, changed, bias), x @ changed.T + bias)
    with torch.inference_mode():
        fast(x, own := weight.clone(), bias)
        same(torch, fast(x, own.neg_(), bias), bias - x @ weight.T)
    for wrong, error, words in (
        (x[:2], ValueError, r"data has the shape \(2, 96\), and it was tuned for \(4, 96\)"),
        (x.double(), ValueError, "data has the type torch.float64"),
        (x.to("meta"), ValueError, "data has the device meta"),
        (x.numpy(), TypeError, "data must be a torch tensor"),
        (x.clone().requires_grad_(), RuntimeError, "for inference"),
    ):
        with torch.enable_grad(), pytest.raises(error, match=words):
            fast(wrong, weight, bias)


def test_attention_in_bfloat16_comes_back_too(torch):
    op = wb.ops.attention("1x4x24x32", "1x2x24x32", "1x2x24x32", "bfloat16", causal=True)
    inputs = [torch.randn(shape).bfloat16() for shape, _ in op.inputs.values()]
    fast = wb.tune(op, "cpu", trials=2).wait().to_torch()
    same(torch, fast(*inputs), op.in_torch(torch, *inputs)(), 2e-2)


def by_hand(torch):
    class ByHand(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.bias = torch.randn(2, 16).unbind()

        def forward(self, x):
            centred = x - x.mean(-1, keepdim=True)
            x = (
                centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-3).sqrt() * self.weight
                + self.bias
            )
            y = self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))
            later = torch.ones(6, 6, dtype=torch.bool).triu(1)
            scores = (x @ y.transpose(-1, -2) / 3).masked_fill(later, -torch.inf)
            return scores.softmax(-1) @ y + x.softmax(1)

    return ByHand()


@pytest.fixture(scope="module")
def saved(torch, tmp_path_factory):
    path, batch = tmp_path_factory.mktemp("saved") / "by hand.pt2", torch.export.Dim("batch")
    program = torch.export.export(
        by_hand(torch), (torch.ones(3, 6, 16),), dynamic_shapes=({0: batch},)
    )
    torch.export.save(program, path)
    return path


def test_steps_in_a_file_become_our_ops_and_a_changed_file_is_noticed(torch, saved, tmp_path):
    path = shutil.copy(saved, tmp_path)
    run = wb.tune(path, "cpu", trials=9, seed=0).wait()
    assert [layer.op for layer in run.model.layers] == [
        wb.ops.layer_norm("3x6x16", epsilon=1e-3),
        wb.ops.rms_norm("3x6x16", epsilon=1e-6),
        wb.ops.attention(*["1x3x6x16"] * 3, causal=True),
    ]
    assert run.model.verified
    torch.export.save(torch.export.export(by_hand(torch), (torch.ones(3, 6, 16),)), path)
    for which in (run, run.folder):
        with pytest.raises(wb.InputError, match="pt2 has changed since this run"):
            wb.resume(which, trials=1)
    assert wb.resume(run.folder, trials=1, model=saved).wait().model.verified


def edited(path, out, part, edit):
    with zipfile.ZipFile(path) as given, zipfile.ZipFile(out, "w") as changed:
        for name in given.namelist():
            changed.writestr(
                name, edit(given.read(name)) if name.endswith(part) else given.read(name)
            )
    return out


def test_nothing_in_a_file_is_executed(torch, saved, tmp_path):
    mark, out = tmp_path / "ran", tmp_path / "edited.pt2"
    code = f"open({str(mark)!r}, 'w')"

    class Pickled:
        def __reduce__(self):
            return open, (str(mark), "w")

    torch.save(Pickled(), pickle := io.BytesIO())
    pt2_files.load(edited(saved, out, "model.pt", lambda _: pickle.getvalue())).module()
    guarded = f'"guards_code": {json.dumps([code])}'.encode()
    pt2_files.load(
        edited(saved, out, "model.json", lambda text: text.replace(b'"guards_code": []', guarded))
    ).module()
    for part, old, new in (
        ("constants_config.json", '"use_pickle": false', '"use_pickle": true'),
        ("model.json", "Symbol(", f"{code} and Symbol("),
        ("model.json", "torch.ops.aten.sqrt.default", "torch.os.system"),
        ("model.json", '"sqrt"', f'"x = {code}; y"'),
    ):
        change = old.encode(), new.encode()
        with pytest.raises(wb.InputError, match="If you trust it"):
            wb.extract(edited(saved, out, part, lambda text, by=change: text.replace(*by)), "cpu")
    assert not mark.exists()
    out.write_bytes(saved.read_bytes()[:2000])
    with pytest.raises(wb.InputError, match="pt2 is damaged"):
        wb.extract(out, "cpu")


def test_what_cannot_be_imported_is_named(torch):
    from transformers.cache_utils import DynamicCache

    def module(forward):
        return type("Own", (torch.nn.Module,), {"forward": lambda _, x: forward(x)})()

    x = torch.ones(4, 4)
    for forward, args, words in (
        (torch.relu, None, "Own needs example inputs"),
        (torch.relu, x.numpy(), "not numpy arrays"),
        (torch.relu, x[:0], "not empty"),
        (lambda x: (x @ x, len(x)), x, "gives a value of type int"),
        (lambda x: (x @ x, DynamicCache()), x, "set its config.use_cache to False"),
        (torch.linalg.eigvalsh, x, "linalg_eigh"),
        (torch.linalg.det, x, "TVM cannot import: Det"),
        (lambda x: x @ x if x.sum() > 0 else x, x, "data-dependent"),
        (lambda x: x.add_(1) @ x, x, "changes x in place"),
    ):
        with pytest.raises(wb.InputError, match=words):
            wb.extract(module(forward), "cpu", args=args)


@pytest.mark.parametrize("target", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "microsoft/resnet-18"])
def test_a_known_model_goes_there_and_back(torch, name, target):
    """Pretrained on the CPU, and with random weights on a GPU, which may have no network."""
    import transformers

    is_text, device = "MiniLM" in name, "cuda" if target == "gpu" else "cpu"
    if target == "cpu":
        module = transformers.AutoModel.from_pretrained(name)
    elif is_text:
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
        module = transformers.BertModel(transformers.BertConfig(**sizes))
    else:
        sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
        module = transformers.ResNetModel(transformers.ResNetConfig(**sizes))
    given = {"pixel_values": torch.randn(1, 3, 64, 64)}
    if is_text:
        mask = (torch.arange(32) < 20).long()[None]
        given = {"input_ids": torch.randint(1000, 20000, (1, 32)), "attention_mask": mask}
    module, given = module.eval().to(device), {key: one.to(device) for key, one in given.items()}
    run = wb.tune(module, target, args=given, trials=12, seed=0).wait()
    assert (run.model.verified, run.model.reference) == (True, "the PyTorch module")
    counts = {layer.op.name: layer.count for layer in run.model.layers if layer.is_fused}
    assert counts == ({"attention": 6, "layer_norm": 13} if is_text else {})
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        same(torch, dict(run.to_torch()(**given)), dict(module(**given)), 1e-3)


@pytest.mark.gpu
def test_on_a_gpu_it_follows_the_stream_and_can_be_captured(torch):
    op = wb.ops.attention("2x8x1x64", *["2x2x4096x64"] * 2, "float16")
    fast = wb.tune(op, "gpu", trials=8).wait().to_torch()
    inputs = [torch.randn(shape, device="cuda").half() for shape, _ in op.inputs.values()]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        output = fast(*inputs)
    inputs[0].mul_(3)
    graph.replay()
    same(torch, output, op.in_torch(torch, *inputs)(), 2e-3)
