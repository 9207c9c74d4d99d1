// The problem description and the bilinear arithmetic that the CPU and CUDA kernels share.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define INLINE __host__ __device__ __forceinline__
#else
#define INLINE inline __attribute__((always_inline))
#endif

constexpr int kMaxLevels = 8;
enum ValueType : int32_t { kFloat, kDouble, kHalf, kBFloat };

// Mirrors native.Problem. All tensors are contiguous. value, output and grad_output have
// value_type; the others are double if it is, and float otherwise.
struct Problem {
  int64_t batch, cells, queries, heads, channels, levels, points;
  int32_t heights[kMaxLevels], widths[kMaxLevels], starts[kMaxLevels];
  const void* value;        // (batch, cells, heads, channels)
  const void* locations;    // (batch, queries, heads, levels, points, 2)
  const void* weights;      // (batch, queries, heads, levels, points)
  void* output;             // (batch, queries, heads, channels)
  const void* grad_output;
  void* grad_value;         // zeroed by the caller
  void* grad_locations;
  void* grad_weights;
  int32_t value_type;
};

// The two cells around a coordinate. A cell outside the map gets a valid index and zero weight,
// so nothing that follows needs a branch.
template <typename Real>
struct Axis {
  int32_t cell[2];
  Real weight[2];
  Real slope[2];  // d weight / d coordinate

  INLINE Axis(Real coordinate, int32_t size) {
    Real position = coordinate * size - Real(0.5);
    // NaN fails the first comparison, so it ends outside too, and the cast below is defined.
    position = position > Real(-2) ? position : Real(-2);
    position = position < Real(size) ? position : Real(size);
    const int32_t low = int32_t(std::floor(position));
    const Real fraction = position - Real(low);
    const bool has_low = uint32_t(low) < uint32_t(size);
    const bool has_high = uint32_t(low + 1) < uint32_t(size);
    cell[0] = has_low ? low : 0;
    cell[1] = has_high ? low + 1 : 0;
    weight[0] = has_low ? 1 - fraction : 0;
    weight[1] = has_high ? fraction : 0;
    slope[0] = has_low ? -Real(size) : 0;
    slope[1] = has_high ? Real(size) : 0;
  }
};

template <typename Real>
struct PointGradient {
  Real x, y, weight;
};

// One sampling point. Corner c lies in row c / 2 and column c % 2.
template <typename Real>
struct Sample {
  Axis<Real> x, y;
  int32_t start, width;

  INLINE Sample(Real at_x, Real at_y, int32_t height, int32_t width, int32_t start)
      : x(at_x, width), y(at_y, height), start(start), width(width) {}

  INLINE int32_t cell(int c) const { return start + y.cell[c / 2] * width + x.cell[c % 2]; }
  INLINE Real weight(int c) const { return y.weight[c / 2] * x.weight[c % 2]; }

  // dots[c] is the output's gradient times the value at corner c, summed over channels.
  INLINE PointGradient<Real> gradient(const Real (&dots)[4], Real attention) const {
    PointGradient<Real> sum{0, 0, 0};
    for (int c = 0; c < 4; ++c) {
      sum.x += attention * dots[c] * y.weight[c / 2] * x.slope[c % 2];
      sum.y += attention * dots[c] * y.slope[c / 2] * x.weight[c % 2];
      sum.weight += dots[c] * weight(c);
    }
    return sum;
  }
};
