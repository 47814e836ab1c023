"""Makes TVM 0.19's bfloat16 kernels right, in the workers and in a user's own builds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tvm
from tvm import relay, tir
from tvm.driver import _ffi_api as driver
from tvm.relay.backend import te_compiler
from tvm.tir.stmt_functor import ir_transform

from workbench.engine import nans

_FIRST_PHASE, _LAST_PHASE = 0, 3
_ROUND = "tir.round_to_bfloat16"
# Winograd's transforms lose too much of 8 bits, and these tensor cores multiply in float16.
_UNFIT = ("winograd", "tensorcore")


def mend() -> None:
    _declare_rounding()
    _mend_builds()
    _withhold_what_rounds()


def _mend_builds() -> None:
    """TVM keeps inner bfloat16 buffers as float32, and copies the bits into them as if integers.

    That is every cache in shared memory. A second run of the same pass converts them properly.
    """
    again = tir.transform.BF16ComputeLegalize()
    rounding = tir.transform.prim_func_pass(_keep_roundings, opt_level=0)
    to_runtime, build = driver.tir_to_runtime, relay.build_module.BuildModule.build

    def converted_to_runtime(modules: Any, host: Any) -> Any:
        def converted(module: tvm.IRModule) -> tvm.IRModule:
            buffers = (one for f in module.functions.values() for one in f.buffer_map.values())
            return again(module) if any(one.dtype == "bfloat16" for one in buffers) else module

        return to_runtime({target: converted(one) for target, one in modules.items()}, host)

    def converted_build(self: Any, mod: tvm.IRModule, *arguments: Any, **options: Any) -> Any:
        if "bfloat16" not in mod.astext(show_meta_data=False):
            return build(self, mod, *arguments, **options)
        with _with_lowering_passes((_FIRST_PHASE, rounding), (_LAST_PHASE, again)):
            return build(self, mod, *arguments, **options)

    driver.tir_to_runtime = converted_to_runtime
    relay.build_module.BuildModule.build = converted_build


def _keep_roundings(function: Any, module: Any, context: Any) -> Any:
    """Within a kernel, TVM takes a cast to bfloat16 for one to float32."""

    def rounded(cast: Any) -> Any:
        if cast.dtype != "bfloat16":
            return cast
        return tir.call_intrin("float32", _ROUND, cast.value.astype("float32")).astype(cast.dtype)

    def stored(store: Any) -> Any:
        """A store to an output rounds by itself."""
        is_cast = isinstance(store.value, tir.Cast) and store.value.dtype == "bfloat16"
        if not is_cast or store.buffer not in function.buffer_map.values():
            return store
        (value,) = store.value.value.args
        return tir.BufferStore(store.buffer, value.astype("bfloat16"), store.indices)

    body = ir_transform(function.body, None, rounded, ["tir.Cast"])
    return function.with_body(ir_transform(body, None, stored, ["tir.BufferStore"]))


def _declare_rounding() -> None:
    """It stays a call until the last, since a `Let` breaks TVM's vectorizer."""
    tvm.ir.register_op_attr(_ROUND, "TCallEffectKind", tir.CallEffectKind.Pure)
    tvm.ir.register_op_attr(_ROUND, "TVectorizable", True)
    tvm.ir.register_op_attr(_ROUND, "TScriptPrinterName", _ROUND.removeprefix("tir."))
    for target, rule in ("default", _by_integers), ("llvm", _by_doubles):
        tvm.ir.register_intrin_lowering(_ROUND, target, f=partial(_lowered, rule))


def _lowered(top_half: Callable[[Any], Any], call: Any) -> Any:
    signed = tir.reinterpret(call.dtype.replace("float", "int"), call.args[0])
    bits = nans.safe_to_round(tir, signed, f"u{signed.dtype}")
    return tir.reinterpret(call.dtype, top_half(bits) << 16)


def _by_integers(bits: Any) -> Any:
    """To the nearest, and ties to even. The `Let` keeps a chain from doubling at each step."""
    named = tir.Var("bits", bits.dtype)
    return tir.Let(named, bits, (named + 0x7FFF + (named >> 16 & 1)) >> 16)


def _by_doubles(bits: Any) -> Any:
    """The same with no `Let`, which TVM's LLVM generator would expand: near 2⁶⁸, a double's last
    place is worth 2¹⁶, so the sum rounds there."""
    lanes = bits.dtype.removeprefix("uint32")
    wide = bits.astype(f"int32{lanes}").astype(f"float64{lanes}")
    total = wide + tir.const(1.5 * 2**68, "float64")
    return tir.reinterpret(f"uint64{lanes}", total).astype(bits.dtype)


def _with_lowering_passes(*added: tuple[int, Any]) -> Any:
    now = tvm.transform.PassContext.current()
    config = {str(name): value for name, value in now.config.items()}
    config["tir.add_lower_pass"] = [*config.get("tir.add_lower_pass", ()), *added]
    lists = now.required_pass, now.disabled_pass, now.instruments
    return tvm.transform.PassContext(int(now.opt_level), *map(list, lists), config)


def _withhold_what_rounds() -> None:
    valid = te_compiler.get_valid_implementations

    def fit(op: Any, attrs: Any, inputs: Any, *others: Any) -> Any:
        offered = valid(op, attrs, inputs, *others)
        if not inputs or inputs[0].dtype != "bfloat16":
            return offered
        return [one for one in offered if not any(word in one.name for word in _UNFIT)] or offered

    te_compiler.get_valid_implementations = fit
