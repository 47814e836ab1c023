"""Puts an op's bias and ReLU into a template's kernel, as Relay's fusion does in a real build."""

from typing import Any

from tvm import te, topi
from tvm.autotvm.task.task import TaskTemplate

from workbench.engine.wire import Message


class Fused(TaskTemplate):
    """It has the workload and the knobs of `template`, so that its log serves any build."""

    def __init__(self, template: TaskTemplate, epilogue: Message) -> None:
        super().__init__()
        self.fcompute, self.fschedule = template.fcompute, template.fschedule
        self.epilogue = epilogue

    def _default_func(self, *arguments: Any) -> tuple[te.Schedule, list[te.Tensor]]:
        output = self.fcompute(*arguments)
        inputs = self._get_inputs(output)
        if (axis := self.epilogue["bias_axis"]) is not None:
            # Some templates keep the channels in blocks, on one more axis at the end.
            channels = {axis, self.epilogue["rank"]}
            shape = [size if i in channels else 1 for i, size in enumerate(output.shape)]
            inputs.append(te.placeholder(shape, output.dtype, "bias"))
            output = topi.add(output, inputs[-1])
        if self.epilogue["relu"]:
            output = topi.nn.relu(output)
        return self.fschedule([output]), [output, *inputs]
