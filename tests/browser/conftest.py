"""One JupyterLab, one page and one kernel serve these tests. Each has its own folder."""

import lab as jupyterlab
import pytest
from support import PATIENCE


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    with jupyterlab.running(home, height=1400, TVM_NUM_THREADS="1") as running:
        yield running


@pytest.fixture
def lab(server, request):
    server.move_to_new_folder()
    failures = request.session.testsfailed
    yield server
    if request.session.testsfailed == failures:
        server.spare_kernel()
    else:  # It may still be busy.
        server.shut_down_kernel()


@pytest.fixture
def own_kernel(lab):
    """For a test that needs a kernel to be new, or changes it for good."""
    lab.shut_down_kernel()
    yield
    lab.shut_down_kernel()


@pytest.fixture
def own_page(lab, own_kernel):
    """The same, for the page."""
    lab.replace_page()
    yield
    lab.shut_down_kernel()
    lab.replace_page()


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE * 1000)
    return expect
