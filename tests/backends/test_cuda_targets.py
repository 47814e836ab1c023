"""What each CUDA card allows a kernel, and what the compiler is asked for."""

import pytest
from support import python
from tvm import autotvm, te, tir

import workbench as wb
from workbench.cuda import compiler
from workbench.tasks import target_resolver


@wb.template("tests/staged")
def staged():
    """Passes a row through dynamic shared memory of a chosen size, and 512 static bytes."""
    config = autotvm.get_config()
    config.define_knob("kib", [8, 96, 200, 300])
    config.add_flop(128)
    length = config["kib"].val * 256

    def body(ins, outs):
        ib, thread = tir.ir_builder.create(), te.thread_axis("threadIdx.x")
        ib.scope_attr(thread, "thread_extent", 128)
        ring = ib.allocate("float32", (length,), "ring", scope="shared.dyn")
        row = ib.allocate("float32", (128,), "row", scope="shared")
        ring[length - 1 - thread] = ib.buffer_ptr(ins[0])[thread]
        row[thread] = ring[length - 128 + thread]
        ib.buffer_ptr(outs[0])[thread] = row[127 - thread]
        return ib.get()

    data = te.placeholder((128,), name="data")
    out = te.extern((128,), [data], body, name="out")
    return te.create_schedule(out.op), [data, out]


def staged_on(target):
    return wb.extract(staged, target)[0]


@pytest.mark.parametrize(
    ("name", "capability", "kib", "multiprocessors"),
    [("t4", 75, 64, 40), ("a100", 80, 163, 108), ("rtx4090", 89, 99, 128), ("h200", 90, 227, 132)],
)
def test_a_target_says_what_its_card_has(name, capability, kib, multiprocessors):
    target = target_resolver.resolve(name)
    assert (target.capability, target.max_shared_bytes) == (capability, kib * 1024)
    assert target.multiprocessors == multiprocessors


def test_a_processor_has_none_of_those():
    target = target_resolver.resolve("avx2")
    assert (target.capability, target.max_shared_bytes, target.multiprocessors) == (None,) * 3


def test_dynamic_shared_memory_is_counted():
    task = staged_on("h100")
    launch = task.kernel({"kib": 96}).main_launch
    assert (launch.shared_bytes, launch.dynamic_shared_bytes) == (96 * 1024 + 512, 96 * 1024)
    assert (launch.occupancy.blocks, launch.occupancy.limited_by) == (2, ("shared memory",))
    assert task.kernel({"kib": 200}).main_launch.occupancy.blocks == 1


@pytest.mark.parametrize(("target", "kib", "most"), [("h100", 300, 232_448), ("t4", 96, 65_536)])
def test_dynamic_shared_memory_is_held_to_the_cards_own_limit(target, kib, most):
    with pytest.raises(wb.InvalidConfigError, match=f"this GPU allows {most:,}"):
        staged_on(target).kernel({"kib": kib})


def test_hopper_has_wgmma_and_gccs_spellings():
    source = """extern "C" __global__ void k() {
        __asm__ __volatile__("wgmma.fence.sync.aligned;" ::: "memory");
    }"""
    assert ".target sm_90a" in compiler.compile_source(source, "sm_90").ptx


def test_an_architecture_that_nvrtc_lacks_is_answered_with_those_it_has():
    with pytest.raises(wb.UnavailableError, match=r"for sm_91\. It knows .*sm_90, "):
        compiler.toolkit_for("sm_91")


def test_a_users_own_build_knows_the_newer_architectures():
    said, _ = python("""
        import tvm, workbench as wb
        from tvm import relay
        from tvm.contrib import nvcc
        wb.enable_cuda()
        for arch, dtype in [("sm_120", "float16"), ("sm_90a", "float16"), ("sm_90a", "int8")]:
            x, w = (relay.var(name, shape=(32, 64), dtype=dtype) for name in "xw")
            dense = relay.nn.dense(x, w, out_dtype="int32" if dtype == "int8" else dtype)
            target = tvm.target.Target(f"cuda -arch={arch}")
            built = relay.build(tvm.IRModule.from_expr(dense), target)
            source = built.get_lib().imported_modules[0].get_source()
            print(nvcc.get_target_compute_version(target), "__global__" in source)
    """)
    assert said.split()[-6:] == ["12.0", "True", "9.0", "True", "9.0", "True"]
