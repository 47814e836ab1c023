# Sets TVM_DIR, which holds TVM's headers, and TVM_LIB, which holds its runtime.
if [ -z "$TVM_DIR" ]; then
  TVM_DIR=@folder@
  [ -d "$TVM_DIR" ] || TVM_DIR=$(python3 -c 'import importlib.util
print(importlib.util.find_spec("tvm").submodule_search_locations[0])' 2>/dev/null) || TVM_DIR=
fi
if [ ! -f "$TVM_DIR/include/tvm/runtime/module.h" ]; then
  echo "TVM's headers were not found. Name its package or checkout: make TVM_DIR=/path/to/tvm" >&2
  exit 2
fi
TVM_DIR=$(CDPATH= cd -- "$TVM_DIR" && pwd)
TVM_LIB=$TVM_DIR
if [ -d "$TVM_DIR/build" ]; then TVM_LIB=$TVM_DIR/build; fi
