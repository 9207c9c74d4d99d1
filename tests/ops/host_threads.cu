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

template <typename Worker, bool kBackward>
struct Loop {
  static void run(const Problem& p) {
    for (uint32_t image_and_head = 0; image_and_head < p.batch * p.heads; ++image_and_head)
      for (int64_t index = 0; index < Worker::per_head(p); ++index) {
        const Worker worker(p, image_and_head, index);
        kBackward ? worker.template backward<SerialTeam>() : worker.forward();
      }
  }
};

extern "C" void run_threads(const Problem* p, int backward) {
  backward ? dispatch<Loop, true>(*p) : dispatch<Loop, false>(*p);
}
