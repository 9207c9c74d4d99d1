// Runs the CUDA kernel's threads one after another on the host, behind the kernels' interface.
#include "cuda_thread.h"

struct SerialTeam {
  template <typename Real, int kWide>
  INLINE static void add(Real* target, const Real (&terms)[kWide]) {
    for (int k = 0; k < kWide; ++k) target[k] += terms[k];
  }
  template <typename Real>
  INLINE static void store_sum(Real* target, Real term, int) { *target += term; }
};

template <typename Worker>
struct Loop {
  static void run(const Problem& p, bool backward) {
    for (int64_t index = 0; index < Worker::count(p); ++index)
      backward ? Worker(p, index).template backward<SerialTeam>() : Worker(p, index).forward();
  }
};

extern "C" void run_threads(const Problem* p, int backward) { dispatch<Loop>(*p, backward != 0); }
