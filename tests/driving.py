"""Works a panel's widgets as a user would, with no browser."""

import html
import re

from support import until

import workbench as wb
from workbench.widgets import parts

TABS = ("Progress", "Explore", "Trials", "Space", "Kernel", "Why", "Diff", "Race", "Bench")
TABS += ("Runs", "Python")


class Driver:
    def __init__(self, *given, **options):
        self.panel = wb.Workbench(*given, **options)
        self.view, self.state = self.panel._view, self.panel._view.state
        self.settle()

    def settle(self):
        """Waits for the tasks, and for whatever was started."""
        until(lambda: self.panel._subject.tasks is not None and not self.state.busy)
        if (run := self.state.run) and not run.is_recording:
            run.job.idle.wait()
        parts.locked(self.view.refresh)

    def tab(self, title):
        parts.locked(self.view.open_tab, title)
        return self.view.page(title)

    def form(self, op=None, target=None):
        parts.locked(self.panel._form.set, op, target)
        self.settle()

    def fill(self, **values):
        for name, value in values.items():
            self.panel._tuning._fields[name].control.value = str(value)
        self.settle()

    def press(self, label):
        """One of the form's buttons, unless it is disabled or hidden."""
        for one in _shown(self.panel._widget):
            if getattr(one, "description", None) == label and not getattr(one, "disabled", True):
                one.click()
        self.settle()

    def open(self, run):
        parts.locked(self.panel._open, run)
        self.settle()

    def seek(self, seconds):
        self.view.status._playback._receive(None, {"kind": "seek", "value": seconds}, [])

    def _in_front(self):
        tabs = self.view._tabs
        roots = tabs.children[tabs.selected_index], self.view._side.widget, self.view.status.widget
        return [one for root in roots for one in _shown(root)]

    @property
    def html(self):
        """Of the tab in front, the side column and the status lines."""
        texts = (one for one in self._in_front() if isinstance(one, parts.Clickable | parts.Text))
        return "".join(one.value if isinstance(one, parts.Text) else one.html for one in texts)

    @property
    def text(self):
        return html.unescape(re.sub("<[^>]*>", "", self.html))

    def act(self, key, value=None):
        """Clicks or sets the control with this key or name. Returns whether there was one."""
        for one in self._in_front():
            if isinstance(one, parts.Clickable):
                found = re.search(f'<[^>]* (data-key|name)="{re.escape(key)}"[^>]*>', one.html)
                if found and " disabled" not in found[0]:
                    one._receive(None, {"key": key, "value": value, "ticket": ""}, None)
                    return True
        return False


def _shown(widget):
    if "wb-hidden" not in getattr(widget, "_dom_classes", ()):
        yield widget
        for child in getattr(widget, "children", ()):
            yield from _shown(child)
