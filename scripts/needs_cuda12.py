"""Succeeds where the driver or the card is too old for CUDA 13."""

import sys

from workbench.cuda import cards, toolkit

sys.exit(0 if toolkit.needs_cuda12(cards.installed()) else 1)
