"""The workers' quicker plumbing gives what TVM's own does."""

import pytest
from support import python

import workbench as wb


def test_every_field_of_a_kernels_nodes_reads_as_in_stock_tvm():
    out, _ = python("""
        import tvm
        from tvm import te, topi
        from workbench.engine.relay import overheads

        def read(value, seen):
            if isinstance(value, tvm.ir.Array):
                return len(value), [read(one, seen) for one in value]
            if isinstance(value, tvm.ir.Map):
                return [(read(key, seen), read(one, seen)) for key, one in value.items()]
            if not isinstance(value, tvm.Object):
                return type(value), str(value)
            if (address := value.handle.value) in seen:
                return address
            seen.add(address)
            assert not hasattr(value, "naïve")
            names = tvm.runtime._ffi_node_api.NodeListAttrNames(value)
            fields = [read(getattr(value, names(i)), seen) for i in range(names(-1))]
            return type(value), address, fields

        data = te.placeholder((2, 3, 5, 7), "float16", name="größe")
        out = topi.nn.softmax(topi.nn.pad(data, [0, 0, 1, 1]) * 0.5)
        kernel = tvm.lower(te.create_schedule(out.op), [data, out])["main"]
        stock, theirs = tvm.Object.__getattr__, read(kernel, seen := set())
        overheads.read_nodes_directly()
        print(tvm.Object.__getattr__ is stock, read(kernel, set()) == theirs, len(seen) > 200)
    """)
    assert out.split() == ["False", "True", "True"]


def test_an_error_keeps_its_cause_with_no_stack_and_files_open_again():
    code = """
        import tvm
        from workbench.engine import wire
        from workbench.engine.relay import overheads
        %s
        try:
            tvm.tir.IntImm("uint8", -1)
        except Exception as error:
            print("IntImm::IntImm" in str(error), wire.cause(error), file=open(1, "w", 1))
    """
    stock, ours = (python(code % step)[0].split() for step in ("", "overheads.drop_stack_traces()"))
    assert (stock[0], ours[0]) == ("True", "False")
    assert ours[1:] == stock[1:]
    assert "negative" in ours


def test_a_worker_collects_garbage_and_has_the_quicker_plumbing():
    def template():
        import gc

        import tvm

        raise RuntimeError(f"{gc.isenabled()} {tvm.Object.__getattr__.__module__}")

    with pytest.raises(wb.WorkbenchError, match=r"True workbench\.engine\.relay\.overheads"):
        wb.extract(template, "cpu")
