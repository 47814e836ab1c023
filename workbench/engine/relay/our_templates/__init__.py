"""Makes AutoTVM tasks of `workbench.templates`, and offers them to Relay after TVM's own."""

from workbench.engine.relay.our_templates import fused_calls
from workbench.engine.relay.our_templates.cuda_kernels import spliced
from workbench.engine.relay.our_templates.strategies import allowing_tf32, implementations, register
from workbench.engine.relay.our_templates.tasks import template_of

__all__ = ["allowing_tf32", "fused_calls", "implementations", "register", "spliced", "template_of"]
