"""Everything that a worker of this engine can be asked to do. The fork server imports this."""

from pathlib import Path

import tvm
from tvm import autotvm

from workbench.engine.messages import About, Engine
from workbench.engine.relay import (
    bounds,
    cuda_backend,
    extraction,
    form_checks,
    kernel_builds,
    kernel_texts,
    libraries,
    log_lookups,
    op_builds,
    opencl_backend,
    overheads,
    own_checks,
    own_tasks,
    runner,
    setup,
    tuners,
    tvm_targets,
    valid_configs,
)
from workbench.engine.relay.ansor import tasks as ansor_tasks
from workbench.engine.relay.models import layer_search, layers, model_import, whole
from workbench.engine.relay.remote import device_report, guest_runner

setup.apply()
opencl_backend.avoid_keywords()
autotvm.GLOBAL_SCOPE.silent = True


class Methods(Engine):
    tune = staticmethod(tuners.tune)
    build_kernel = staticmethod(kernel_builds.build_kernel)
    build_op = staticmethod(op_builds.build_op)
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
    compile_alike = staticmethod(kernel_texts.compile_alike)
    task_of_function = staticmethod(own_tasks.task_of_function)
    write_example = staticmethod(own_checks.write_example)
    compute_differs_from_reference = staticmethod(own_checks.compute_differs_from_reference)
    ansor_task_of_op = staticmethod(ansor_tasks.ansor_task_of_op)
    ansor_compute_of_op = staticmethod(ansor_tasks.ansor_compute_of_op)
    ask_device = staticmethod(device_report.ask_device)
    await_turn = staticmethod(guest_runner.await_turn)
    about_targets = staticmethod(tvm_targets.about_targets)
    parse_target = staticmethod(tvm_targets.parse_target)
    onnx_versions = staticmethod(model_import.onnx_versions)
    inspect_onnx = staticmethod(model_import.inspect_onnx)
    import_onnx = staticmethod(model_import.import_onnx)
    import_relay = staticmethod(model_import.import_relay)
    model_layers = staticmethod(layers.model_layers)
    tune_model = staticmethod(layer_search.tune_model)
    build_model = staticmethod(whole.build_model)
    outputs_by_reference = staticmethod(whole.outputs_by_reference)
    outputs_on_cpu = staticmethod(whole.outputs_on_cpu)
    run_model = staticmethod(whole.run_model)
    time_in_turn = staticmethod(whole.time_in_turn)
    check_bounds = staticmethod(bounds.check_bounds)
    evaluate_function = staticmethod(form_checks.evaluate_function)
    evaluate_op = staticmethod(form_checks.evaluate_op)
    differences = staticmethod(form_checks.differences)
    rebuild_task = staticmethod(log_lookups.rebuild_task)
    decode_lines = staticmethod(log_lookups.decode_lines)
    read_targets = staticmethod(log_lookups.read_targets)
    parameters_of = staticmethod(log_lookups.parameters_of)
    knobs_of = staticmethod(log_lookups.knobs_of)

    @staticmethod
    def before_forks() -> None:
        overheads.drop_stack_traces()
        overheads.read_nodes_directly()

    @staticmethod
    def about() -> About:
        folder = str(Path(tvm.__file__).parent)
        return About(tvm=tvm.__version__, folder=folder, native_cuda=cuda_backend.is_native())

    @staticmethod
    def prepare_cuda() -> None:
        cuda_backend.enable()
