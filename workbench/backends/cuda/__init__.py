"""CUDA C++ of the user's own, whose knobs are preprocessor defines. No TVM builds or runs it."""
