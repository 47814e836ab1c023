"""The whole workbench: the form, the tasks, the Tune button and the views."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench import backends, notices, ops
from workbench.backends import own
from workbench.engine import client
from workbench.engine.interpreters import RELAY
from workbench.errors import InputError
from workbench.kernels import Kernel
from workbench.models import ModelTasks, pytorch, sources
from workbench.models.extraction import subject_of
from workbench.ops import Op, functions
from workbench.runs import Run, Trial, opener
from workbench.targets import Target, presets, spelling
from workbench.tasks import Task, fit, target_resolver
from workbench.tuning import recorded_spaces
from workbench.tuning.options import built_in, tuner_for, tuner_named
from workbench.widgets import parts
from workbench.widgets.elsewhere import Elsewhere
from workbench.widgets.form import Form
from workbench.widgets.function_form import Own
from workbench.widgets.install_prompt import InstallPrompt
from workbench.widgets.latest import Latest
from workbench.widgets.launcher import Launcher
from workbench.widgets.model_form import Given
from workbench.widgets.run_view import RunView
from workbench.widgets.subject import Subject
from workbench.widgets.task_form import FIRST_SPACE
from workbench.widgets.tuning_form import TuningForm


def _first_tuner(op: Any, tuner: str | type | None, engine: str | None) -> str:
    """The menu of tuners is also the choice of engine."""
    if isinstance(op, Task):
        return tuner_for(op, tuner)
    named = None if tuner is None else tuner_named(tuner)
    backend = backends.chosen(engine, built_in(named), subject_of(op))
    return named or backends.usual_tuner(backend)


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
    return run.tuner in backends.TUNERS and not run.is_recording


class Workbench:
    """The panel. It opens on `op`, which may also be a task, a model or a function."""

    def __init__(
        self,
        op: Any = None,
        target: object = None,
        *,
        shapes: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        args: Sequence[Any] | None = None,
        reference: Callable[..., Any] | None = None,
        tuner: str | type | None = None,
        engine: str | None = None,
    ) -> None:
        tuner = _first_tuner(op, tuner, engine)
        if isinstance(op, Task):
            if any(one is not None for one in (target, args, reference)):
                raise InputError("op", "a task has its own target, arguments and reference")
        elif own.is_tvm_task(op) or (functions.is_function(op) and not sources.is_model(op)):
            target = target or (str(op.target) if own.is_tvm_task(op) else None)
            op = Own(op, args, reference)
        elif reference is not None or (args is not None and not pytorch.is_model(op)):
            raise InputError(
                "reference" if args is None else "args", "needs a function of your own"
            )
        elif sources.is_model(op):
            op = Given(op, shapes, params, args)
        elif op is not None:
            fit.check_op(op)
        client.start(RELAY)
        if not (isinstance(target, Target) and target.remote):
            target = spelling.text_of(target or target_resolver.default_target())
        self._form = Form(op, target, self._edited)
        # These parts call each other, so each gets those that are made after it through a lambda.
        self._view = RunView(
            self._draw,
            lambda *where: self._launcher.start_within(*where),
            lambda: self._subject.code(),
            self._open,
            self._to_form,
        )
        self._tuning = TuningForm(tuner, self._view.refresh, self._edited)
        shared = self._form, self._tuning, self._view
        self._prompt = InstallPrompt(self._installed)
        self._view.state.offer_install = self._offer_install
        self._view.state.tune_recorded = self._tune_recorded
        self._subject: Subject = Subject(
            *shared,
            self._prompt,
            lambda: self._launcher.tasks_ready(),
            lambda error: self._launcher.refuse(error),
            lambda text: self._launcher.remark(text),
        )
        self._launcher: Launcher = Launcher(*shared, self._subject, self._open, self._reveal_run)
        self._reading = Latest(self._show_opened, self._launcher.complain, self._launcher.remark)
        with parts.LOCK:
            self._widget = self._lay_out()
            self._edited()

    def _lay_out(self) -> parts.Root:
        view, launcher = self._view, self._launcher
        cuda = parts.button("Show CUDA", self._show_cuda, icon="code")
        log = parts.button("Open a log", lambda: view.open_tab("Runs"))
        parts.rare(log)
        self._more = parts.button("More options", self._fold, icon="caret-down")
        self._form.top.children += (parts.row(cuda, self._more, cls="wb-buttons"),)
        launcher.widget.children += (log,)
        running = parts.column(
            parts.row(*self._tuning.widgets, launcher.widget, cls="wb-fields"),
            Elsewhere(view.state, self._open).widget,
            self._prompt.widget,
            launcher.message,
            view.status.widget,
            cls="wb-section",
        )
        root = parts.Root(
            self._form.widget, self._subject.widget, running, view.layers.widget, view.widget
        )
        root.add_class("wb-folded")
        return root

    def _reveal_run(self) -> None:
        self._widget.frame.starts += 1

    def _fold(self) -> None:
        is_open = self._more.icon == "caret-down"
        self._more.icon = "caret-up" if is_open else "caret-down"
        parts.set_class(self._widget, "wb-folded", not is_open)

    @property
    def op(self) -> Op | None:
        """The op in the form, or None for a model, for a function and while a field is wrong."""
        return self._form.op

    @property
    def tasks(self) -> list[Task]:
        tasks = self._subject.tasks
        return tasks if isinstance(tasks, ModelTasks) else list(tasks or ())

    @property
    def run(self) -> Run | None:
        """The run that the panel shows."""
        return self._view.state.run

    @property
    def trial(self) -> Trial | None:
        """The selected trial."""
        return self._view.state.trial

    @property
    def selected(self) -> list[Trial]:
        """The trials that the brushes and lassos select; all of them where there are none."""
        state = self._view.state
        with parts.LOCK:
            trials = state.run.trials if state.run else []
            return [trials[number] for number in state.selected if number < len(trials)]

    @property
    def kernel(self) -> Kernel | None:
        """The selected config's kernel, which need not be a trial's."""
        selection = self._view.state.selection
        return selection.task.kernel(selection.index, check=False) if selection else None

    @property
    def code(self) -> str:
        """What the Python view shows."""
        with parts.LOCK:
            return self._view.script(wait=True)

    def _edited(self) -> None:
        self._launcher.reset()
        self._subject.follow_form()

    def _offer_install(self, tuners: Sequence[str]) -> bool:
        engines = {backends.BY_TUNER[tuner].engine for tuner in tuners if tuner in backends.TUNERS}
        return any(map(self._prompt.ask_for, engines - {backends.DEFAULT.engine}))

    def _tune_recorded(self) -> None:
        self._form.set_whole(recorded_spaces.recorded_space(FIRST_SPACE))
        self._launcher.tune()

    def _installed(self) -> None:
        self._view.state.feed.ask(None)  # It may hold a kernel that could not be read.
        self._edited()

    def _draw(self) -> None:
        self._launcher.draw()
        self._subject.draw()

    def _show_cuda(self) -> None:
        self._view.close_log()
        if not (self.tasks and self.tasks[0].target.kind == "cuda"):
            local = target_resolver.default_target()
            op = ops.conv2d.example() if self._form.whole else None
            self._form.set(op, local if local == "gpu" else presets.STAND_IN)
        self._view.open_tab("Kernel")

    def _open(self, run: Run) -> None:
        """Shows a saved run, and sets the form to what would tune it again."""
        self._reading.cancel()
        function = self._form.own and self._form.own.function
        if (whole := self._form.whole) and whole.task.same_as(run.tasks[0]) and not run.running:
            self._reading.request(lambda: _with_code(run, whole.task))
        elif function and any(task.name == function.name for task in run.tasks):
            self._reading.request(lambda: _with_code(run, function))
        else:
            self._show_opened(run)

    def _show_opened(self, run: Run) -> None:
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
            self._to_form(run)

    def _to_form(self, run: Run) -> None:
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

    def __repr__(self) -> str:
        if self._form.whole:
            return f"<Workbench: {self._form.whole.task.name}>"
        model, mine = self._form.model, self._form.own
        what = (model.path or "a model") if model else mine.function if mine else self.op
        target = self._form.target
        where = target.remote if isinstance(target, Target) else target
        return f"<Workbench: {what} on {'a remote device' if where is None else where}>"

    def _ipython_display_(self, **_: Any) -> None:
        self._view.outputs.display(self._widget)
