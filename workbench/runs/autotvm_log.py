"""Trials as lines of AutoTVM's log, format 0.2."""

import json

from workbench.runs.header import Header
from workbench.runs.trial import Trial

KIND_CODES = {"split": "sp", "reorder": "re", "annotate": "an", "option": "ot"}
_FAILED_COST = 1e9


def line(header: Header, trial: Trial) -> str:
    task, config = trial.task, trial.config
    entity = [(k.name, KIND_CODES[k.kind], config[k.name]) for k in task.space.knobs]
    index = -1 if config.index is None else config.index
    costs = trial.timing.samples if trial.ok and trial.timing else [_FAILED_COST]
    record = {
        "input": [task.target.tvm, task.name, task.args, {}],
        "config": {"index": index, "code_hash": None, "entity": entity},
        "result": [costs, trial.state.autotvm_code, trial.cost, header.started + trial.elapsed],
        "version": 0.2,
        "tvm_version": header.versions.get("tvm"),
    }
    return json.dumps(record) + "\n"
