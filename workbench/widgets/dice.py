"""A random config that can run."""

from workbench.errors import InvalidConfigError
from workbench.tasks import Task
from workbench.widgets.selection import Selection

LOOKING = "Looking for a config that can run…"
_TRIES = 100


def random_valid(task: Task) -> Selection:
    for config in task.space.sample(_TRIES):
        try:
            task.kernel(config)
        except InvalidConfigError:
            continue
        return Selection(task, config.index)
    raise InvalidConfigError(f"None of {_TRIES} random configs can run.")
