import argparse
import importlib.util
import os
import shutil
import sys
from pathlib import Path

from workbench.errors import StorageError, UnavailableError

FOLDER = "workbench-notebooks"
FIRST_NOTEBOOK = "workbench.ipynb"

# Turns off JupyterLab's own requests to the internet.
_OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]


def _shipped() -> Path:
    """A wheel holds the notebooks inside the package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    return next(path for root in (package, package.parent) if (path := root / "notebooks").is_dir())


def copy_notebooks(folder: Path) -> None:
    """Never replaces a file, which may hold the user's edits."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in _shipped().glob("*.ipynb"):
            if not (folder / notebook.name).exists():
                shutil.copyfile(notebook, folder / notebook.name)
    except OSError as error:
        raise StorageError(f"Cannot copy the notebooks to {folder}: {error.strerror}.") from error


def lab(options: argparse.Namespace) -> int:
    """Open JupyterLab on a copy of the notebooks. This is the default."""
    if importlib.util.find_spec("jupyterlab") is None:
        raise UnavailableError("JupyterLab is not installed. Run: pip install jupyterlab")
    folder = Path(options.dir).expanduser().absolute()
    copy_notebooks(folder)
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder}"]
    command += [f"--LabApp.default_url=/lab/tree/{FIRST_NOTEBOOK}", *_OFFLINE]
    if not any(word.startswith(("--ip", "--ServerApp.ip")) for word in options.jupyter):
        command.append("--ip=127.0.0.1")
    if os.geteuid() == 0 and "--allow-root" not in options.jupyter:  # As in most containers.
        command.append("--allow-root")
    # The default kernel runs the first `python` on PATH, which has to be this one.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    # That folder's settings keep JupyterLab from asking about news, and from running yarn.
    configs = [os.environ.get("JUPYTER_CONFIG_PATH"), str(Path(__file__).with_name("jupyter"))]
    variables = {"PATH": path, "JUPYTER_CONFIG_PATH": os.pathsep.join(filter(None, configs))}
    os.execve(sys.executable, [*command, *options.jupyter], os.environ | variables)
