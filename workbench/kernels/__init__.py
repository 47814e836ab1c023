"""What a config became: its source, its launches and the compiler's figures."""

from workbench.kernels.kernel import Kernel
from workbench.kernels.launch import Launch
from workbench.kernels.stages import Stage

__all__ = ["Kernel", "Launch", "Stage"]
