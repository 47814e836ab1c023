# From this folder: conda env create -f environment.yml
name: tvm-workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - cxx-compiler
  - make
  - pip
  - pip:
      - .[onnx]
