# `make` builds and runs main.cpp. find_tvm.sh sets TVM_DIR, unless you do.
CXXFLAGS ?= -O1

.PHONY: run clean

run: build/main
	build/main

build/main: main.cpp check.h find_tvm.sh
	@mkdir -p build
	. ./find_tvm.sh && $(CXX) -std=c++17 $(CXXFLAGS) main.cpp -o $@ \
	  "-DDMLC_USE_LOGGING_LIBRARY=<tvm/runtime/logging.h>" -isystem "$$TVM_DIR/include" \
	  -isystem "$$TVM_DIR/3rdparty/dlpack/include" -isystem "$$TVM_DIR/3rdparty/dmlc-core/include" \
	  -L"$$TVM_LIB" -Xlinker -rpath -Xlinker "$$TVM_LIB" $(LDFLAGS) -ltvm_runtime -ldl -pthread

clean:
	rm -f build/main build/standalone-*
