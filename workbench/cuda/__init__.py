"""NVIDIA's driver, compiler and disassembler, without TVM.

The libraries are called through ctypes because the release to load (CUDA 12 or 13) is chosen at
run time, and NVIDIA's Python bindings are each tied to one.
"""
