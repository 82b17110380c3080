// Fills its GPU through the CUDA runtime, and runs a kernel on the last block. It prints one JSON
// line while it holds the memory, then waits for its input to end.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

namespace {

constexpr size_t k_block_mib = 32;
constexpr int k_mark = 42;

__global__ void mark(int* place) {
  *place = k_mark;
}

void require(cudaError_t status, const char* what) {
  if (status != cudaSuccess) {
    std::fprintf(stderr, "%s failed: %s\n", what, cudaGetErrorString(status));
    std::exit(1);
  }
}

}  // namespace

int main() {
  size_t mib = 0;
  int* last = nullptr;
  for (;;) {
    int* block = nullptr;
    const cudaError_t status = cudaMalloc(&block, k_block_mib << 20);
    if (status == cudaErrorMemoryAllocation && last != nullptr) {
      break;
    }
    require(status, "cudaMalloc");
    last = block;
    mib += k_block_mib;
  }

  void* arguments[] = {&last};
  require(cudaLaunchKernel(reinterpret_cast<const void*>(mark), 1, 1, arguments, 0, nullptr),
          "the launch");
  int found = 0;
  require(cudaMemcpy(&found, last, sizeof found, cudaMemcpyDeviceToHost), "cudaMemcpy");

  std::printf("{\"mib\": %zu, \"correct\": %s}\n", mib, found == k_mark ? "true" : "false");
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
}
