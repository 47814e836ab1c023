import json

import pytest
from networks import convnet, save

from workbench.cli import main


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return str(save(convnet("batch"), tmp_path_factory.mktemp("models") / "net.onnx"))


def test_tasks_lists_layers_with_counts_and_shares(file, capsys):
    assert main(["tasks", file, "--shape", "batch=1", "--target", "cpu", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert [(one["label"], one["count"], one["share_of"]) for one in listed[:2]] == [
        ("conv2d_NCHWc.x86@0", 1, "time"),
        ("conv2d_NCHWc.x86@1", 2, "time"),
    ]
    assert main(["tasks", file, "--shape", "x=1x3x28x28", "--target", "mali"]) == 0
    assert "share of FLOPs" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["tasks"], "--shape: the model needs a size for batch (dimension 0 of x). Add: --shape"),
        (["tasks", "--shape", "1"], "--shape: needs NAME=SIZE"),
        (["tasks", "--shape", "batch=-1"], "--shape: batch: every number"),
        (["kernel", "--shape", "batch=1"], "--task: a model has several layers"),
    ],
)
def test_mistakes_exit_2(file, words, said, capsys):
    assert main([words[0], file, *words[1:], "--target", "cpu"]) == 2
    assert said in capsys.readouterr().err


def test_kernel_takes_a_layers_task(file, capsys):
    words = ["--shape", "batch=1", "--target", "h100", "--task", "conv2d_nchw.cuda@1", "--json"]
    assert main(["kernel", file, *words]) == 0
    assert "__global__" in json.loads(capsys.readouterr().out)["source"]


def test_tune_ends_with_the_model_before_and_after(file, capsys):
    words = ["--shape", "batch=1", "--target", "cpu", "--trials", "4", "--json"]
    assert main(["tune", file, *words]) == 0
    model = json.loads(capsys.readouterr().out)["model"]
    assert (model["verified"], model["reference"]) == (True, "ONNX Runtime")
    assert model["before"] >= model["after"] > 0
    assert sum(layer["trials"] for layer in model["layers"]) == 4
    assert main(["runs"]) == 0
    assert "net.onnx on 1×3×28×28" in capsys.readouterr().out
