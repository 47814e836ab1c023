"""Tunes three networks, and times each end to end: untuned, tuned, in ONNX Runtime and in PyTorch.

    python benchmarks/models.py --target gpu --seconds 60 [resnet18 mobilenetv2 minilm]

It needs torch, timm and transformers, to export the networks. Their weights are random, which
changes no time. ONNX Runtime is timed for a CPU target, and PyTorch, as a CUDA graph, for a GPU.
"""

import argparse
import json
import tempfile
import time
import warnings
from pathlib import Path

import torch

import workbench as wb
from workbench.targets import host


def vision(name):
    import timm

    network = timm.create_model(name)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
            torch.nn.init.ones_(module.weight)  # Some start at zero, which would hide a fault.
    with torch.no_grad():  # Untrained statistics would let the signal die out.
        network.train()(torch.randn(4, 3, 224, 224))
    return network.eval(), torch.randn(1, 3, 224, 224)


class MiniLM(torch.nn.Module):
    """The shape of all-MiniLM-L6-v2."""

    def __init__(self):
        import transformers

        super().__init__()
        sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
        config = transformers.BertConfig(**sizes, attn_implementation="eager")
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, ids):
        return self.bert.encoder(self.bert.embeddings(ids))[0]


NETWORKS = {
    "resnet18": lambda: vision("resnet18"),
    "mobilenetv2": lambda: vision("mobilenetv2_100"),
    "minilm": lambda: (MiniLM().eval(), torch.randint(30522, (1, 128))),
}


def fastest(call, rounds=7, calls=10):
    def once():
        started = time.perf_counter()
        call(calls)
        return (time.perf_counter() - started) / calls

    return min(once() for _ in range(rounds))


def in_onnx_runtime(path, example):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = host.kernel_threads()
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return fastest(lambda n: [session.run(None, {"input": example.numpy()}) for _ in range(n)])


@torch.no_grad()
def in_torch(network, example):
    """In float32 throughout, as TVM's kernels are."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    network, example, graph = network.cuda(), example.cuda(), torch.cuda.CUDAGraph()
    for _ in range(3):
        network(example)
    with torch.cuda.graph(graph):
        network(example)
    return fastest(
        lambda n: ([graph.replay() for _ in range(n)], torch.cuda.synchronize()), calls=50
    )


def compare(name, folder, target, seconds):
    torch.manual_seed(0)
    network, example = NETWORKS[name]()
    path = Path(folder, f"{name}.onnx")
    torch.onnx.export(network, (example,), path, input_names=["input"], dynamo=False)
    started = time.monotonic()
    tasks = wb.extract(path, target)
    listed = time.monotonic()
    run = tasks.tune(seconds=seconds, seed=0, warm_start=False)
    while run.running and not run.trials:
        time.sleep(0.05)
    first, model = time.monotonic(), run.wait().model
    found = {"model": name, "device": run.device, "layers": len(model.layers)}
    found |= {"extract_s": listed - started, "first_trial_s": first - listed}
    found |= {"run_s": time.monotonic() - listed, "trials": len(run.trials)}
    found |= {"before": model.before, "estimated": model.estimated_seconds, "after": model.after}
    found |= {"verified": model.verified, "reference": model.reference, "notes": model.notes}
    if tasks[0].target.kind == "cuda":
        other, theirs = "pytorch", in_torch(network, example)
    else:
        other, theirs = "onnx_runtime", in_onnx_runtime(path, example)
    found |= {other: theirs, "run": run.folder.name}
    if model.before and model.after:
        found |= {"against_untuned": model.before / model.after}
        found |= {f"against_{other}": theirs / model.after}
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS))
    parser.add_argument("--target")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for network in options.networks:
            print(json.dumps(compare(network, scratch, options.target, options.seconds)))
