"""The workers of a user's CUDA. They load TVM only for its tuners."""

from workbench.backends.cuda import builds, runner
from workbench.backends.cuda.task import Cuda
from workbench.engine.messages import Built, Engine, Request, TaskSpec, Visit
from workbench.engine.outcome import Outcome, State
from workbench.engine.relay import methods, tuners
from workbench.ops.registry import Packed
from workbench.space import Config, Knob

_SECONDS, _MOST_TRIED = 10, 200


class Methods(Engine):
    about = staticmethod(methods.Methods.about)
    before_forks = staticmethod(methods.Methods.before_forks)
    build_kernel = staticmethod(builds.build_kernel)
    read_kernel = staticmethod(builds.read_kernel)
    open_device = staticmethod(runner.open_device)
    launch_once = staticmethod(runner.launch_once)

    @staticmethod
    def tune(request: Request) -> None:
        tuners.tune_knobs(request, Cuda.engine)

    @staticmethod
    def build_op(
        task: TaskSpec, config: Config | None, op: Packed | None, folder: str, seconds: float
    ) -> Built | Outcome:
        return builds.build_kernel(task, config, folder, seconds)

    @staticmethod
    def run_kernel(visit: Visit, built: Built, fastest: float | None) -> Outcome:
        return runner.run(visit, built, fastest, "kernel")

    @staticmethod
    def run_op(visit: Visit, built: Built, op: Packed | None) -> Outcome:
        return runner.run(visit, built, None, "op")

    @staticmethod
    def nearest_valid(task: TaskSpec, knobs: list[Knob], index: int, keep: list[str]) -> int | None:
        space = builds.opened(task["own"]["program"])[1]
        for near in space.by_distance(space[index], keep)[:_MOST_TRIED]:
            built = builds.build_kernel(task, space[near], None, _SECONDS)
            if isinstance(built, Outcome) and built.state is State.COMPILED:
                return near
        return None
