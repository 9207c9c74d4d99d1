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

// Zeroed storage on a cache-line boundary, so that a wide load touches one line instead of two.
template <typename T>
class Buffer {
 public:
  explicit Buffer(int64_t count) : lines((count * sizeof(T) + 63) / 64) {}
  INLINE T* data() const { return reinterpret_cast<T*>(lines.data()); }
  INLINE T& operator[](int64_t i) const { return data()[i]; }

 private:
  struct alignas(64) Line { T at[64 / sizeof(T)]; };
  mutable std::vector<Line> lines;
};

// A head's rows lie too far apart for the hardware to see them coming.
template <typename T>
INLINE void prefetch(const T* row, int64_t count) {
  for (int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(row + i);
  __builtin_prefetch(row + count - 1);
}

// kChannels is the head width if it is known when compiling, and 0 otherwise.
template <typename Real, int kChannels>
class Head {
 public:
  INLINE Head(const Problem& p, int64_t task)
      : p(p), image(task / p.heads), head(task % p.heads), per_query(p.levels * p.points),
        size(kBlock * per_query), values(p.cells * channels()), maps(3 * size), points(3 * size),
        cells(4 * size), weights(4 * size) {
    // Packed together, a head's values use every cache set instead of one in `heads`.
    for (int64_t cell = 0; cell < p.cells; ++cell) {
      const Real* value = static_cast<const Real*>(p.value);
      prefetch(value + cell_row(std::min(cell + kBlock, p.cells - 1)) * channels(), channels());
      std::copy_n(value + cell_row(cell) * channels(), channels(), &values[cell * channels()]);
    }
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
      prefetch_query(query + kBlock, p.output);
      Real* output = static_cast<Real*>(p.output) + query_row(query) * channels();
      const int64_t first = query % kBlock * per_query;
      if constexpr (kChannels != 0) gather<kChannels>(first, 0, output);
      else for (int64_t k = 0; k < channels(); ++k) gather<1>(first, k, output);
    }
  }

  INLINE void backward() {
    Buffer<Real> grad_values(p.cells * channels()), dots(4 * size), grad_points(3 * size);
    for (int64_t first = 0; first < p.queries; first += kBlock) {
      const int64_t count = locate(first);
      for (int64_t query = 0; query < count; ++query) {
        prefetch_query(first + query + kBlock, p.grad_output);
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

  INLINE void prefetch_query(int64_t query, const void* outputs) const {
    const int64_t row = query_row(std::min(query, p.queries - 1));
    prefetch(static_cast<const Real*>(p.locations) + 2 * row * per_query, 2 * per_query);
    prefetch(static_cast<const Real*>(p.weights) + row * per_query, per_query);
    prefetch(static_cast<const Real*>(outputs) + row * channels(), channels());
  }

  // kWide channels of one query's output, summed in vector registers. Compilers keep a plain
  // array of sums in memory, which is three times slower.
  template <int kWide>
  INLINE void gather(int64_t first, int64_t channel, Real* output) const {
    constexpr int kLanes = std::min(kWide, 8), kParts = kWide / kLanes;
    typedef Real Lanes __attribute__((vector_size(kLanes * sizeof(Real)), aligned(sizeof(Real))));
    Lanes sums[kParts] = {};
    for (int64_t i = first; i < first + per_query; ++i)
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        Lanes terms[4];
        for (int c = 0; c < 4; ++c)
          terms[c] = weights[c * size + i] *
                     reinterpret_cast<const Lanes*>(corner(c, i) + channel)[part];
        sums[part] += (terms[0] + terms[1]) + (terms[2] + terms[3]);
      }
    for (int part = 0; part < kParts; ++part)
      reinterpret_cast<Lanes*>(output + channel)[part] = sums[part];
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
  Buffer<Real> values;    // (cells, channels)
  Buffer<int32_t> maps;   // each point's map: heights, widths, starts
  Buffer<Real> points;    // (x, y) pairs, then attention weights
  Buffer<int32_t> cells;  // (4 corners, size)
  Buffer<Real> weights;   // (4 corners, size), attention included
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
