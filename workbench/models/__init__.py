"""Whole models: an ONNX file or a Relay module, as layers of ordinary tasks."""

from workbench.models.extraction import extract
from workbench.models.layer import Layer
from workbench.models.model_tasks import ModelTasks

__all__ = ["Layer", "ModelTasks", "extract"]
