"""Everything that a worker of this engine can be asked to do. The fork server imports this."""

from pathlib import Path

from workbench.engine.messages import About, Engine
from workbench.engine.relax import startup

startup.import_tvm()

import tvm  # noqa: E402
import xgboost  # noqa: E402, F401 - once here, and not in each run.
from tvm.s_tir import dlight  # noqa: E402, F401

from workbench.engine.relax import (  # noqa: E402
    extraction,
    kernel_builds,
    kernel_texts,
    libraries,
    repairs,
    runner,
    searcher,
    valid_configs,
)

repairs.install()


class Methods(Engine):
    tune = staticmethod(searcher.tune)
    build_kernel = staticmethod(kernel_builds.build_kernel)
    build_op = staticmethod(kernel_builds.build_op)
    open_device = staticmethod(runner.open_device)
    run_kernel = staticmethod(runner.run_kernel)
    launch_once = staticmethod(runner.launch_once)
    run_op = staticmethod(runner.run_op)
    read_kernel = staticmethod(kernel_texts.read_kernel)
    nearest_valid = staticmethod(valid_configs.nearest_valid)
    write_objects = staticmethod(libraries.write_objects)
    write_library = staticmethod(libraries.write_library)
    runtime_files = staticmethod(libraries.runtime_files)
    extract = staticmethod(extraction.extract)
    prepare_cuda = staticmethod(startup.check_cuda_runs)

    @staticmethod
    def about() -> About:
        return About(tvm=tvm.__version__, folder=str(Path(tvm.__file__).parent), native_cuda=True)
