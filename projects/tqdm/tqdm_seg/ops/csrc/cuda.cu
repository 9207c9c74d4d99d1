// Launches the threads of cuda_thread.h.
#include <cuda_runtime.h>

#include "cuda_thread.h"

namespace {

constexpr int kBlockThreads = 256;
constexpr int kMinBlocks = 2;  // per multiprocessor; left to itself, ptxas spills to fit more

// The bodies are device-only, but Thread calls them from code that is also built for the host.
struct WarpTeam {
  template <typename Real, int kWide>
  INLINE static void add(Real* target, const Real (&terms)[kWide]) {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
    if constexpr (std::is_same_v<Real, float> && kWide % 4 == 0) {  // four floats in one atomic
      for (int k = 0; k < kWide; k += 4)
        atomicAdd(reinterpret_cast<float4*>(target + k),
                  make_float4(terms[k], terms[k + 1], terms[k + 2], terms[k + 3]));
    } else
#endif
    {
#ifdef __CUDA_ARCH__
      for (int k = 0; k < kWide; ++k) atomicAdd(target + k, terms[k]);
#endif
    }
  }

  template <typename Real>
  INLINE static void store_sum(Real* target, Real term, int lanes) {
#ifdef __CUDA_ARCH__
    // Lanes that have exited need not take part, and all others get here equally often.
    for (int step = lanes / 2; step > 0; step /= 2) term += __shfl_xor_sync(~0u, term, step);
    if ((threadIdx.x & (lanes - 1)) == 0) *target = term;
#endif
  }
};

// As a grid constant, the problem's level tables can be indexed without a copy in local memory.
template <typename Worker, bool kBackward>
__global__ void __launch_bounds__(kBlockThreads, kMinBlocks)
    kernel(const __grid_constant__ Problem p, uint32_t blocks_per_head) {
  const int64_t index = int64_t(blockIdx.x % blocks_per_head) * kBlockThreads + threadIdx.x;
  if (index >= Worker::per_head(p)) return;
  const Worker worker(p, blockIdx.x / blocks_per_head, index);
  if constexpr (kBackward) worker.template backward<WarpTeam>();
  else worker.forward();
}

template <typename Worker, bool kBackward>
struct Launch {
  static void run(const Problem& p, cudaStream_t stream) {
    const int64_t blocks_per_head = (Worker::per_head(p) + kBlockThreads - 1) / kBlockThreads;
    if (const int64_t blocks = p.batch * p.heads * blocks_per_head)
      kernel<Worker, kBackward><<<blocks, kBlockThreads, 0, stream>>>(p, blocks_per_head);
  }
};

template <bool kBackward>
const char* launch(const Problem& p, cudaStream_t stream) {
  dispatch<Launch, kBackward>(p, stream);
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

}  // namespace

// Both return an error message, or null.
extern "C" const char* deform_forward(const Problem* p, cudaStream_t stream) {
  return launch<false>(*p, stream);
}
extern "C" const char* deform_backward(const Problem* p, cudaStream_t stream) {
  return launch<true>(*p, stream);
}
