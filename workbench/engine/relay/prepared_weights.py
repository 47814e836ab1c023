"""Splits a build whose weights are inputs into what is done once to them, and what each call does.

With constant weights Relay folds the first part away, and that is the build which a run times.
"""

import json
from typing import Any

import tvm
from tvm import relay
from tvm.relay.op.op import OpStrategy
from tvm.relay.op.strategy import generic

from workbench.engine.relay import plain_schedules

_TRANSFORMS = ("conv2d_winograd", "conv3d_winograd")


@tvm.instrument.pass_instrument
class KeptApart:
    """Keeps work on the weights alone from being fused with work on the data."""

    def run_before_pass(self, module: tvm.IRModule, info: Any) -> None:
        if info.name == "FuseOps":
            main = relay.transform.InferType()(module)["main"]
            body = _Parting(main.params[0]).visit(main.body)
            module["main"] = relay.function.FunctionWithFields(main, body=body)
            module.update(relay.transform.InferType()(module))


class _Parting(relay.ExprMutator):
    def __init__(self, data: relay.Var) -> None:
        super().__init__()
        self._data = data

    def visit_call(self, call: relay.Call) -> Any:
        inputs = relay.analysis.free_vars(call)
        has_data = any(one.same_as(self._data) for one in inputs)
        if inputs and not has_data and isinstance(call.checked_type, relay.TensorType):
            return relay.annotation.stop_fusion(call)
        return super().visit_call(call)


def schedule_transforms_for_gpus() -> None:
    """TVM expects Winograd's weights to be folded on the host, and has no GPU schedule for them."""
    for name in _TRANSFORMS:
        op = relay.op.get(f"nn.contrib_{name}_weight_transform")
        op.get_attr("FTVMStrategy").register(_strategy_on_gpus(op), ["gpu"], allow_override=True)


def _strategy_on_gpus(op: tvm.ir.Op) -> Any:
    def strategy(*_: Any) -> OpStrategy:
        made = OpStrategy()
        schedule = generic.wrap_topi_schedule(plain_schedules.kernel_for_each_sum)
        made.add_implementation(op.get_attr("FTVMCompute"), schedule, "weight_transform.gpu")
        return made

    return strategy


def with_three_entries(factory: Any, data: str) -> tvm.runtime.Module:
    """The factory's module, whose `default` does all, with `prepare` and `compute` as imports."""
    whole, constants = _Graph(factory.get_graph_json()), factory.get_params()
    prepare, compute = whole.split(data, set(constants))
    create, module = tvm.get_global_func("tvm.graph_executor_factory.create"), factory.get_lib()
    for entry, graph in (("compute", compute), ("prepare", prepare), ("default", whole.stored)):
        names = [node["name"] for node in graph["nodes"] if node["name"] in constants]
        params = [part for name in names for part in (name, constants[name])]
        module = create(json.dumps(graph), module, entry, *params)
    return module


_Output = tuple[int, int]  # A node's number, and which of its outputs.


class _Graph:
    """In the graph executor's JSON, where each column of `attrs` has a row for every output."""

    def __init__(self, text: str) -> None:
        self.stored = json.loads(text)
        self._nodes = self.stored["nodes"]

    def split(self, data: str, constants: set[str]) -> tuple[Any, Any]:
        """The first graph's outputs are the second one's inputs prepared_0, prepared_1, …"""
        heads = [(node, output) for node, output, _ in self.stored["heads"]]
        each_call, fixed = {node for node, _ in heads}, set()
        for number, node in enumerate(self._nodes):
            if node["name"] in constants:
                fixed.add(number)
            elif node["name"] == data or any(one in each_call for one, _ in self._reads(number)):
                each_call.add(number)
        once = set(range(len(self._nodes))) - each_call - fixed
        read = (one for number in sorted(each_call) for one in self._reads(number))
        handed = list(dict.fromkeys(one for one in read if one[0] in once))
        return self._part(once, fixed, [], handed), self._part(each_call, fixed, handed, heads)

    def _reads(self, number: int) -> list[_Output]:
        return [(node, output) for node, output, _ in self._nodes[number]["inputs"]]

    def _part(
        self, own: set[int], fixed: set[int], given: list[_Output], heads: list[_Output]
    ) -> dict[str, Any]:
        first = self.stored["node_row_ptr"]
        needed = own | (fixed & {node for number in own for node, _ in self._reads(number)})
        nodes = [{"op": "null", "name": f"prepared_{i}", "inputs": []} for i in range(len(given))]
        moved = {one: [i, 0, 0] for i, one in enumerate(given)}
        rows = [first[node] + output for node, output in given]
        starts = list(range(len(given) + 1))
        for number in sorted(needed):
            outputs = range(first[number + 1] - first[number])
            moved |= {(number, output): [len(nodes), output, 0] for output in outputs}
            nodes.append(self._nodes[number] | {"inputs": [moved[i] for i in self._reads(number)]})
            rows += [first[number] + output for output in outputs]
            starts.append(len(rows))
        attrs = {
            name: [kind, [column[row] for row in rows]]
            for name, (kind, column) in self.stored["attrs"].items()
        }
        attrs["storage_id"][1] = _storage(nodes, starts)
        return {
            "nodes": nodes,
            "arg_nodes": [i for i, node in enumerate(nodes) if node["op"] == "null"],
            "heads": [moved[one] for one in heads],
            "attrs": attrs,
            "node_row_ptr": starts,
        }


def _storage(nodes: list[Any], starts: list[int]) -> list[int]:
    """Relay's plan would reuse the memory of prepared weights. Only a reshape shares here."""
    ids: list[int] = []
    for node, end in zip(nodes, starts[1:], strict=True):
        if node.get("attrs", {}).get("func_name") == "__nop":
            source, output, _ = node["inputs"][0]
            ids.append(ids[starts[source] + output])
        while len(ids) < end:
            ids.append(max(ids, default=-1) + 1)
    return ids
