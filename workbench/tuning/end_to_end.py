"""Builds and runs a whole model, and judges its outputs."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from workbench.engine import agreement, client
from workbench.engine.interpreters import RELAY
from workbench.engine.messages import Absence, Built, Visit
from workbench.engine.outcome import Outcome, State, Timing
from workbench.engine.seats import Errand, Patience, Result, Runner
from workbench.errors import EngineError, UnavailableError
from workbench.models.model_tasks import Imported
from workbench.models.sources import Scratch
from workbench.targets import Target
from workbench.targets.device import Device

if TYPE_CHECKING:
    from workbench.engine.relay.methods import Methods

_RUN_SECONDS = 600
_BUILDS_KEPT = 2


@dataclass
class Build:
    outcome: Outcome
    built: Built | None = None
    outputs: list[np.ndarray] | None = None


@dataclass(frozen=True)
class Reference:
    """Outputs that a build should give, and whose they are; or why there are none."""

    name: str | None = None
    outputs: list[np.ndarray] | None = None
    problem: str | None = None


class EndToEnd:
    def __init__(self, model: Imported, target: Target, device: Device | None, scope: client.Scope):
        """With no device, it can still build."""
        self._model = model
        self._target = target
        self._device = device
        self._scope = scope
        self._relay = client.relay_methods(partial(scope.call, RELAY))
        self._scratch = Scratch()
        self._in_use: list[Scratch] = []  # A build's folder lasts while anyone holds it.

    def build(
        self, records: Iterable[str], target: str | None = None, opt_level: int = 3
    ) -> Built | Outcome:
        """Under a log of these lines."""
        model, target, lines = self._model, target or self._target.tvm, list(records)
        key = target, str(opt_level), *sorted(lines)
        if (kept := model.builds.pop(key, None)) is None:
            scratch = Scratch()
            try:
                built = self._relay.build_model(
                    model.scratch.path, target, lines, scratch.path, opt_level
                )
            except client.WorkerDiedError as death:
                return Outcome(State.BUILD_ERROR, str(death))
            if isinstance(built, Outcome):
                return built
            kept = built, scratch
        self._in_use.append(kept[1])
        model.builds[key] = kept
        for older in list(model.builds)[:-_BUILDS_KEPT]:
            model.builds.pop(older, None)
        return kept[0]

    def run(self, built: Built | Outcome) -> Build:
        if isinstance(built, Outcome):
            return Build(built)
        out, inputs = str(Path(self._folder(), "outputs.npz")), self._model.inputs
        outcome = self._on_device(
            [built], lambda relay, at: relay.run_model(at, built, inputs, out)
        )
        return Build(outcome, built, _arrays(Path(out)) if outcome.timing else None)

    def time_in_turn(self, *builds: Build) -> list[Timing]:
        built, inputs = [one.built for one in builds if one.built], self._model.inputs
        reply = self._on_device(built, lambda relay, at: relay.time_in_turn(at, built, inputs))
        if isinstance(reply, Outcome):
            raise EngineError(f"Timing the whole model again failed: {reply.reason}")
        return reply

    def reference(self) -> Reference:
        """Never TVM's own import of an ONNX file, whose errors both sides would share."""
        out = Path(self._folder(), "expected.npz")
        failures = []
        for name in self._model.references:
            try:
                self._write_outputs(name, str(out))
            except client.CancelledError:
                raise
            except (EngineError, UnavailableError) as error:
                failures.append(f"From {name}: {str(error).removesuffix('.')}.")
                continue
            if not agreement.tells_nothing(outputs := _arrays(out)):
                return Reference(name, outputs)
            failures.append(f"On random inputs {name} gives only zeros, infinities or NaNs.")
            break
        return Reference(problem=" ".join(failures))

    def _write_outputs(self, reference: str, out: str) -> None:
        source, inputs = self._model.scratch.path, self._model.inputs
        if reference == agreement.PYTORCH:
            shutil.copy(Path(source, agreement.EXPECTED), out)
        elif reference != agreement.PLAIN_BUILD:
            self._relay.outputs_by_reference(reference, source, inputs, out)
        elif isinstance(built := self.build((), "llvm", opt_level=0), Outcome):
            raise EngineError(built.reason)
        else:
            self._relay.outputs_on_cpu(built, inputs, out)

    def judged(self, build: Build, expected: list[np.ndarray] | None) -> Outcome:
        """A wrong build keeps its time."""
        if build.outputs is None or expected is None:
            return build.outcome
        problem = agreement.mismatch(build.outputs, expected, self._model.half)
        return Outcome(State.WRONG, problem, build.outcome.timing) if problem else build.outcome

    def _folder(self) -> str:
        return tempfile.mkdtemp(dir=self._scratch.path)

    def _on_device(
        self, builds: list[Built], work: "Callable[[type[Methods], Visit], Result | Absence]"
    ) -> Result | Outcome:
        assert self._device is not None
        errand = Errand(lambda send, at: work(client.relay_methods(send), at), builds, _RUN_SECONDS)
        with contextlib.closing(Runner(self._scope, self._device, Patience())) as runner:
            return runner.run(errand)


def _arrays(path: Path) -> list[np.ndarray]:
    with np.load(path) as arrays:
        return list(arrays.values())
