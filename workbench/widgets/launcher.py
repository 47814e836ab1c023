"""The buttons that start and stop the panel's work, and what is said when it cannot start."""

from collections.abc import Callable
from typing import Any

from workbench.errors import InputError, UnavailableError, WorkbenchError
from workbench.models import ModelTasks
from workbench.runs import Run, reader, replay
from workbench.tasks import Task
from workbench.tuning import session
from workbench.widgets import parts
from workbench.widgets.form import Form
from workbench.widgets.run_view import RunView
from workbench.widgets.subject import Subject
from workbench.widgets.tuning_form import TuningForm

_SURVEY_HELP = "Compiles random configs, with no GPU, up to the limit in seconds or in trials"


class Launcher:
    def __init__(
        self,
        form: Form,
        tuning: TuningForm,
        view: RunView,
        subject: Subject,
        on_open: Callable[[Run], None],
        on_start: Callable[[], None],
    ) -> None:
        self._form, self._tuning, self._view = form, tuning, view
        self._subject, self._on_open, self._on_start = subject, on_open, on_start
        self._tune_when_ready = False
        self.message = parts.Text()
        self._tune = parts.button("Tune", self.tune, icon="play", button_style="primary")
        self._stop = parts.button("Stop", self._press_stop, icon="stop")
        self._survey = parts.button(
            "Survey", self._press_survey, icon="search", tooltip=_SURVEY_HELP
        )
        parts.set_visible(self._survey, False)
        self._bench = parts.button(
            "Bench", self._press_bench, icon="tachometer", tooltip="Times the op with no tuning"
        )
        self._replay = parts.button("Play a recording", self._play_recording, icon="film")
        self._summary = parts.Text("wb-summary")
        parts.rare(self._bench)
        buttons = self._tune, self._bench, self._survey, self._stop, self._replay
        self.widget = parts.row(*buttons, self._summary, cls="wb-buttons wb-launch")

    @property
    def _tasks(self) -> list[Task]:
        return self._subject.tasks or []

    def reset(self) -> None:
        self._tune_when_ready = False
        self.remark(None)

    def tasks_ready(self) -> None:
        if self._tune_when_ready:
            self.tune()

    def refuse(self, error: Exception) -> None:
        self._tune_when_ready = False
        self.draw()
        self.complain(error)

    def complain(self, error: Exception) -> None:
        forms = self._tuning, self._form
        if not (isinstance(error, InputError) and any(form.complain(error) for form in forms)):
            self.remark(str(error))

    def remark(self, text: str | None) -> None:
        self.message.show(text and parts.note(text))
        parts.set_visible(self._replay, False)

    def draw(self) -> None:
        valid, tasks, state = self._tuning.check(), self._subject.tasks, self._view.state
        busy = self._tune_when_ready or state.busy
        folded = *self._tuning.summary, *self._subject.summary, *self._form.unusual
        self._summary.show(" · ".join(folded))
        self._tune.disabled = busy or tasks == [] or not valid
        self._survey.disabled = busy or not tasks or not valid
        self._stop.disabled = not busy
        self._bench.disabled = busy or not (state.implementations or tasks is None)
        parts.set_visible(self._bench, not (self._form.model or self._form.own or self._form.whole))
        if tasks:  # It stays while a field is wrong, so that nothing moves.
            parts.set_visible(self._survey, tasks[0].target.is_gpu and not tasks[0].is_recorded)

    def tune(self) -> None:
        if self._form.model and self._form.model.is_stale:
            self._subject.follow_form()
        tasks, chosen = self._subject.tasks, self._subject.chosen
        self.remark(None)
        self._tune_when_ready = tasks is None
        if self._tune_when_ready:
            self.remark("Tuning starts as soon as TVM has listed the tasks.")
        elif isinstance(tasks, ModelTasks):
            self._start(tasks[0], lambda options: tasks.tune(**options))
        elif tasks:
            self._start(tasks[0], lambda options: session.start(chosen, **options))
        self.draw()

    def _press_bench(self) -> None:
        chosen = self._subject.chosen
        self._view.bench(chosen[0].name if len(self._tasks) > 1 and len(chosen) == 1 else "")

    def _press_survey(self) -> None:
        if chosen := self._subject.chosen:
            selected = self._view.state.task
            same = (task for task in chosen if selected and task.same_as(selected))
            self.start_within(next(same, chosen[0]), {}, True)

    def start_within(self, task: Task, within: object, survey: bool) -> None:
        if survey:
            self._start(
                task,
                lambda given: task.survey(
                    given.get("trials"), seconds=given.get("seconds"), within=within
                ),
            )
        else:
            # The knobs in `within` are this task's, whatever the form has moved on to.
            alike = task.own_tuner == self._tuning.own_tuner
            tuner = {} if alike else {"tuner": task.tuners[0]}
            self._start(task, lambda given: task.tune(within=within, **given | tuner))

    def _start(self, task: Task, begin: Callable[[dict[str, Any]], Run]) -> None:
        self.remark(None)
        if not (state := self._view.state).busy:
            options = self._tuning.options
            state.launch(task.target, lambda: begin(options()), self._started, self._not_started)

    def _started(self, run: Run) -> None:
        if run.model:  # It times the layers that are left.
            self._view.layers.cancel()
        self._view.show_run(run)
        self._on_start()

    def _not_started(self, error: WorkbenchError) -> None:
        lacks_card = any(t.target.kind == "cuda" and not t.target.remote for t in self._tasks)
        if isinstance(error, UnavailableError) and lacks_card:
            self._offer_recording(error)
        else:
            self.complain(error)

    def _press_stop(self) -> None:
        self.reset()
        self._view.state.stop()

    def _offer_recording(self, error: UnavailableError) -> None:
        device = reader.read_header(replay.SHIPPED).device
        self.remark(
            f"{error} You can still run a survey, turn knobs and read kernels, tune for this CPU, "
            f"tune a recorded space, or play a run that was recorded on an {device}. "
            'For another machine\'s GPU, choose the target "Remote device…".'
        )
        parts.set_visible(self._replay, True)

    def _play_recording(self) -> None:
        self._on_open(replay.replay())
        self._on_start()
