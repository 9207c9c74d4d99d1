// Deformable attention on the CPU. A task is one head of one image: its values stay in cache, and
// no other task writes its gradient, so results do not depend on the number of threads.
#include <algorithm>
#include <vector>

#include "sampling.h"

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define FOR_EACH_CPU __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FOR_EACH_CPU
#endif

namespace {

constexpr int kBlock = 16;  // queries whose points are located in one vectorised pass

// kChannels is the head width if it is known when compiling, and 0 otherwise.
template <typename Real, int kChannels>
class Head {
 public:
  INLINE Head(const Problem& p, int64_t task)
      : p(p), image(task / p.heads), head(task % p.heads), per_query(p.levels * p.points),
        size(kBlock * per_query), values(p.cells * channels()), maps(3 * size), points(3 * size),
        cells(4 * size), weights(4 * size) {
    // Packed together, a head's values use every cache set instead of one in `heads`.
    for (int64_t cell = 0; cell < p.cells; ++cell)
      std::copy_n(static_cast<const Real*>(p.value) + cell_row(cell) * channels(), channels(),
                  values.data() + cell * channels());
    for (int64_t i = 0; i < size; ++i) {
      const int64_t level = i % per_query / p.points;
      maps[i] = p.heights[level];
      maps[size + i] = p.widths[level];
      maps[2 * size + i] = p.starts[level];
    }
  }

  INLINE void forward() {
    for (int64_t query = 0; query < p.queries; ++query) {
      if (query % kBlock == 0) locate(query);
      Real* output = static_cast<Real*>(p.output) + query_row(query) * channels();
      Real registers[kChannels ? kChannels : 1];
      Real* __restrict sum = kChannels ? registers : output;
      std::fill_n(sum, channels(), Real(0));
      const int64_t first = query % kBlock * per_query;
      for (int64_t i = first; i < first + per_query; ++i) {
        const Real *a = corner(0, i), *b = corner(1, i), *c = corner(2, i), *d = corner(3, i);
        const Real wa = weights[i], wb = weights[size + i];
        const Real wc = weights[2 * size + i], wd = weights[3 * size + i];
#pragma omp simd
        for (int64_t k = 0; k < channels(); ++k)
          sum[k] += (wa * a[k] + wb * b[k]) + (wc * c[k] + wd * d[k]);
      }
      if (kChannels) std::copy_n(sum, channels(), output);
    }
  }

  INLINE void backward() {
    std::vector<Real> grad_values(values.size()), dots(4 * size), grad_points(3 * size);
    for (int64_t first = 0; first < p.queries; first += kBlock) {
      const int64_t count = locate(first);
      for (int64_t query = 0; query < count; ++query) {
        const Real* grad =
            static_cast<const Real*>(p.grad_output) + query_row(first + query) * channels();
        for (int64_t i = query * per_query; i < (query + 1) * per_query; ++i)
          for (int c = 0; c < 4; ++c)
            dots[c * size + i] = scatter(grad, weights[c * size + i], corner(c, i),
                                         grad_values.data() + cells[c * size + i] * channels());
      }
#pragma GCC ivdep
      for (int64_t i = 0; i < size; ++i) {
        const Real corner_dots[4] = {dots[i], dots[size + i], dots[2 * size + i],
                                     dots[3 * size + i]};
        const auto gradient = sample(i).gradient(corner_dots, attention(i));
        grad_points[2 * i] = gradient.x;
        grad_points[2 * i + 1] = gradient.y;
        grad_points[2 * size + i] = gradient.weight;
      }
      for (int64_t query = 0; query < count; ++query) {
        const int64_t from = query * per_query, to = query_row(first + query) * per_query;
        std::copy_n(grad_points.data() + 2 * from, 2 * per_query,
                    static_cast<Real*>(p.grad_locations) + 2 * to);
        std::copy_n(grad_points.data() + 2 * size + from, per_query,
                    static_cast<Real*>(p.grad_weights) + to);
      }
    }
    for (int64_t cell = 0; cell < p.cells; ++cell)
      std::copy_n(grad_values.data() + cell * channels(), channels(),
                  static_cast<Real*>(p.grad_value) + cell_row(cell) * channels());
  }

 private:
  INLINE int64_t channels() const { return kChannels ? kChannels : p.channels; }
  INLINE int64_t cell_row(int64_t cell) const { return (image * p.cells + cell) * p.heads + head; }
  INLINE int64_t query_row(int64_t q) const { return (image * p.queries + q) * p.heads + head; }
  INLINE Real attention(int64_t i) const { return points[2 * size + i]; }
  INLINE Sample<Real> sample(int64_t i) const {
    return {points[2 * i], points[2 * i + 1], maps[i], maps[size + i], maps[2 * size + i]};
  }
  INLINE const Real* corner(int c, int64_t i) const {
    return values.data() + cells[c * size + i] * channels();
  }

  // Adds one corner's share of `grad` to the value's gradient, and returns grad . value.
  INLINE Real scatter(const Real* grad, Real weight, const Real* value, Real* grad_value) const {
    Real dot = 0;
#pragma omp simd reduction(+ : dot)
    for (int64_t k = 0; k < channels(); ++k) {
      dot += grad[k] * value[k];
      grad_value[k] += weight * grad[k];
    }
    return dot;
  }

  // Fills cells and weights for the block of queries from `first`, and returns their number.
  INLINE int64_t locate(int64_t first) {
    const int64_t count = std::min<int64_t>(kBlock, p.queries - first);
    for (int64_t query = 0; query < count; ++query) {
      const int64_t from = query_row(first + query) * per_query, to = query * per_query;
      std::copy_n(static_cast<const Real*>(p.locations) + 2 * from, 2 * per_query,
                  points.data() + 2 * to);
      std::copy_n(static_cast<const Real*>(p.weights) + from, per_query,
                  points.data() + 2 * size + to);
    }
#pragma GCC ivdep
    for (int64_t i = 0; i < size; ++i) {
      const Sample<Real> point = sample(i);
      for (int c = 0; c < 4; ++c) {
        cells[c * size + i] = point.cell(c);
        weights[c * size + i] = point.weight(c) * attention(i);
      }
    }
    return count;
  }

  const Problem p;
  const int64_t image, head, per_query, size;  // size: the points in a block
  std::vector<Real> values;                    // (cells, channels)
  std::vector<int32_t> maps;                   // each point's map: heights, widths, starts
  std::vector<Real> points;                    // (x, y) pairs, then attention weights
  std::vector<int32_t> cells;                  // (4 corners, size)
  std::vector<Real> weights;                   // (4 corners, size), attention included
};

template <typename Real, int kChannels>
INLINE void run_as(const Problem& p, int64_t task, bool backward) {
  Head<Real, kChannels> head(p, task);
  backward ? head.backward() : head.forward();
}

FOR_EACH_CPU bool run_task(const Problem& p, int64_t task, bool backward) try {
  if (p.value_type == kDouble) run_as<double, 0>(p, task, backward);
  else if (p.channels == 32) run_as<float, 32>(p, task, backward);
  else run_as<float, 0>(p, task, backward);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

const char* run(const Problem& p, int threads, bool backward) {
  bool done = true;
#pragma omp parallel for num_threads(threads) schedule(dynamic) reduction(&& : done)
  for (int64_t task = 0; task < p.batch * p.heads; ++task)
    done = run_task(p, task, backward) && done;
  return done ? nullptr : "out of memory";
}

}  // namespace

// Both return an error message, or null.
extern "C" const char* deform_forward(const Problem* p, int threads) {
  return run(*p, threads, false);
}
extern "C" const char* deform_backward(const Problem* p, int threads) {
  return run(*p, threads, true);
}
