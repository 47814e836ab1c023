"""Shows a saved run in the panel, and sets the form to what would tune it again."""

from collections.abc import Callable

from workbench import notices
from workbench.backends import TUNERS
from workbench.errors import InputError
from workbench.ops import functions
from workbench.runs import Run, opener
from workbench.tasks import Task, target_resolver
from workbench.widgets.form import Form
from workbench.widgets.latest import Latest
from workbench.widgets.run_view import RunView
from workbench.widgets.subject import Subject
from workbench.widgets.tuning_form import TuningForm


def _with_code(run: Run, function: functions.Function | Task) -> Run:
    """A run of an earlier edit of the function opens as it is, with no code."""
    if run.running or (path := run.folder or run.log) is None:
        return run
    try:
        with notices.muted():
            return opener.open_any(path, compute=function)
    except InputError:
        return run


def _was_tuned_here(run: Run) -> bool:
    return run.tuner in TUNERS and not run.is_recording


class Reopening:
    def __init__(
        self,
        form: Form,
        tuning: TuningForm,
        view: RunView,
        subject: Subject,
        on_error: Callable[[Exception], None],
        on_notice: Callable[[str], None],
    ) -> None:
        self._form, self._tuning, self._view = form, tuning, view
        self._subject = subject
        self._reading = Latest(self._show, on_error, on_notice)

    def open(self, run: Run) -> None:
        self._reading.cancel()
        function = self._form.own and self._form.own.function
        if (whole := self._form.whole) and whole.task.same_as(run.tasks[0]) and not run.running:
            self._reading.request(lambda: _with_code(run, whole.task))
        elif function and any(task.name == function.name for task in run.tasks):
            self._reading.request(lambda: _with_code(run, function))
        else:
            self._show(run)

    def _show(self, run: Run) -> None:
        task = run.tasks[0]
        if task.tuned_for is not task.op:  # No op in the form would give it.
            if self._form.set_whole(task) and _was_tuned_here(run):
                self._tuning.follow(run.tuner, run.header.asked)
                self._tuning.offer(task.tuners)
            self._view.show_run(run, form_will_follow=bool(self._form.whole))
        elif run.source or run.model or not (task.op or (task.function and self._form.own)):
            self._view.show_run(run)
            if run.model and self._form.model and _was_tuned_here(run):
                self._tuning.follow(run.tuner, run.header.asked)
                self._tuning.offer(task.tuners)
        else:
            self._view.show_run(run, form_will_follow=True)
            self.to_form(run)

    def to_form(self, run: Run) -> None:
        task = run.tasks[0]
        self._tuning.want(task.own_tuner)
        if _was_tuned_here(run):
            self._tuning.follow(run.tuner, run.header.asked)
        if self._form.own and task.function:
            self._form.own.write(task.args)
        self._form.set(
            task.op, task.target if task.target.remote else target_resolver.name_of(task.target)
        )
        if len(run.tasks) == 1 and not run.source:
            self._subject.want(task.name)
