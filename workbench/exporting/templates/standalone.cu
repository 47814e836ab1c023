// TVM's kernels, then the functions that start them in order, then a `main` that checks them
// against the .npy files in this folder. It needs only nvcc: see `make standalone`.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

@checking@

// ---- The kernels ----

#pragma nv_diag_suppress 177  // TVM declares helpers that a kernel need not use.
#define htanh tvm_htanh       // Newer toolkits have their own.

@kernels@

#undef htanh
#undef uint
#undef uchar
#undef ushort
#undef int64_t
#undef uint64_t

// ---- Their launch ----

static void Ok(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

@constants@extern const size_t kWorkspaceBytes = @workspace_bytes@;

// All pointers are to the device's memory, aligned as cudaMalloc's are, and none may overlap.
@signature@
//   workspace: kWorkspaceBytes, for the prepared weights and the intermediates

// Call this once, and again when a weight changes. Its results stay in the workspace.
void prepare(@weights@char* workspace, cudaStream_t stream) {
@prepare@}

// Call this for each input, with the weights and the workspace that `prepare` was given.
void compute(@parameters@char* workspace, cudaStream_t stream) {
@compute@}

// Both, for weights that differ from call to call.
void launch(@parameters@char* workspace, cudaStream_t stream) {
  prepare(@weight_names@workspace, stream);
  compute(@names@workspace, stream);
}

// ---- The check ----

#ifndef NO_MAIN
int main() try {
  using sample::kTensors;
  std::vector<void*> buffers(kTensors.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    sample::Bytes values = sample::Initial(kTensors[i]);
    Ok(cudaMalloc(&buffers[i], values.size()));
    Ok(cudaMemcpy(buffers[i], values.data(), values.size(), cudaMemcpyHostToDevice));
  }
  char* workspace = nullptr;
  Ok(cudaMalloc(&workspace, kWorkspaceBytes));

  cudaStream_t stream;
  Ok(cudaStreamCreate(&stream));
@pointers@

  prepare(@weight_names@workspace, stream);
  auto run = [&] { compute(@names@workspace, stream); };
  run();
  Ok(cudaStreamSynchronize(stream));

  for (size_t i = 0; i < buffers.size(); ++i) {
    if (!kTensors[i].is_output) continue;
    sample::Bytes values(kTensors[i].bytes());
    Ok(cudaMemcpy(values.data(), buffers[i], values.size(), cudaMemcpyDeviceToHost));
    if (!sample::Matches(kTensors[i], values)) return 1;
  }
  sample::TimeOnGpu(run, stream);
#ifdef LINKED_ARCH
  int major = 0;  // Machine code runs only on its own generation of cards.
  Ok(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
  std::puts(major == LINKED_ARCH / 10
                ? "These are the instructions of library.so."
                : "The driver compiled these kernels anew for this card, so their time may differ.");
#else
  std::puts("nvcc compiled these kernels anew, so their time may differ from library.so's.");
#endif
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
#endif
