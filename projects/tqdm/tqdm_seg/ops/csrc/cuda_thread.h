// What one CUDA thread computes. Nothing here needs a GPU, so the tests also run it on the host.
//
// A team of neighbouring lanes serves one (image, query, head). Each lane moves kWide channels in
// one access, so a team reads a whole cell of a head in one transaction.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "sampling.h"

template <typename Value>
using RealFor = std::conditional_t<std::is_same_v<Value, double>, double, float>;

template <typename T, int kWide>
struct alignas(sizeof(T) * kWide) Pack {
  T at[kWide];
};

// A team has 2^team_bits lanes, so that it never straddles two warps.
INLINE int team_bits(const Problem& p, int wide) {
  int bits = 0;
  while (bits < 5 && (wide << bits) < p.channels) ++bits;
  return bits;
}

template <typename Value, int kWide>
struct Thread {
  using Real = RealFor<Value>;
  using Values = Pack<Value, kWide>;

  const Problem& p;
  const int lanes, first_channel;
  int64_t row;          // the team's (image, query, head), flattened
  int64_t first_value;  // of this image and head

  // The threads for one head of one image. Neighbouring queries sample neighbouring cells of the
  // same head, so a block that keeps to one head finds most of them in its L1 cache.
  INLINE static int64_t per_head(const Problem& p) { return p.queries << team_bits(p, kWide); }

  INLINE Thread(const Problem& p, uint32_t image_and_head, int64_t index)
      : p(p), lanes(1 << team_bits(p, kWide)), first_channel(int(index & (lanes - 1)) * kWide) {
    const int64_t image = image_and_head / uint32_t(p.heads);
    const int64_t head = image_and_head - image * p.heads;
    row = (image * p.queries + (index >> team_bits(p, kWide))) * p.heads + head;
    first_value = (image * p.cells * p.heads + head) * p.channels;
  }

  INLINE static Values load(const void* tensor, int64_t offset) {
    return *reinterpret_cast<const Values*>(static_cast<const Value*>(tensor) + offset);
  }
  INLINE int64_t offset(const Sample<Real>& sample, int corner) const {
    return first_value + int64_t(sample.cell(corner)) * int32_t(p.heads * p.channels);
  }

  // Calls visit(index, sample, attention weight) for each of the team's points.
  template <typename Visit>
  INLINE void for_each_point(Visit visit) const {
    int64_t index = row * p.levels * p.points;
    for (int level = 0; level < int(p.levels); ++level) {
      for (int point = 0; point < int(p.points); ++point, ++index) {
        const auto xy = static_cast<const Pack<Real, 2>*>(p.locations)[index];
        const Sample<Real> sample(xy.at[0], xy.at[1], p.heights[level], p.widths[level],
                                  p.starts[level]);
        visit(index, sample, static_cast<const Real*>(p.weights)[index]);
      }
    }
  }

  INLINE void forward() const {
    for (int channel = first_channel; channel < p.channels; channel += lanes * kWide) {
      Real sum[kWide] = {};
      for_each_point([&](int64_t, const Sample<Real>& sample, Real attention) {
#pragma unroll
        for (int corner = 0; corner < 4; ++corner) {
          const Values values = load(p.value, offset(sample, corner) + channel);
          const Real weight = attention * sample.weight(corner);
          for (int k = 0; k < kWide; ++k) sum[k] += weight * Real(values.at[k]);
        }
      });
      Values result;
      for (int k = 0; k < kWide; ++k) result.at[k] = Value(sum[k]);
      *reinterpret_cast<Values*>(static_cast<Value*>(p.output) + row * p.channels + channel) =
          result;
    }
  }

  // Team supplies the two steps that involve other threads: add(target, terms), which is atomic,
  // and store_sum(target, term, lanes), which stores the sum of the team's terms.
  template <typename Team>
  INLINE void backward() const {
    for_each_point([&](int64_t index, const Sample<Real>& sample, Real attention) {
      Real dots[4] = {};
      for (int channel = first_channel; channel < p.channels; channel += lanes * kWide) {
        const Values grad = load(p.grad_output, row * p.channels + channel);
        Values corners[4];  // first, because the compiler moves no load past an atomic
#pragma unroll
        for (int corner = 0; corner < 4; ++corner)
          corners[corner] = load(p.value, offset(sample, corner) + channel);
#pragma unroll
        for (int corner = 0; corner < 4; ++corner) {
          const int64_t at = offset(sample, corner) + channel;
          const Real weight = attention * sample.weight(corner);
          Real terms[kWide];
          for (int k = 0; k < kWide; ++k) {
            dots[corner] += Real(grad.at[k]) * Real(corners[corner].at[k]);
            terms[k] = weight * Real(grad.at[k]);
          }
          if (weight != 0) Team::add(static_cast<Real*>(p.grad_value) + at, terms);
        }
      }
      const auto gradient = sample.gradient(dots, attention);
      Team::store_sum(static_cast<Real*>(p.grad_locations) + 2 * index, gradient.x, lanes);
      Team::store_sum(static_cast<Real*>(p.grad_locations) + 2 * index + 1, gradient.y, lanes);
      Team::store_sum(static_cast<Real*>(p.grad_weights) + index, gradient.weight, lanes);
    });
  }
};

template <template <typename, bool> class Run, bool kBackward, typename Value, typename... Args>
void dispatch_width(const Problem& p, Args... args) {
  // 16 bytes of what matters most: the values loaded, or the gradients added.
  constexpr int kWide = 16 / (kBackward ? sizeof(RealFor<Value>) : sizeof(Value));
  if (p.channels % kWide == 0) Run<Thread<Value, kWide>, kBackward>::run(p, args...);
  else Run<Thread<Value, 1>, kBackward>::run(p, args...);
}

// Calls Run<the Thread type that fits p, kBackward>::run(p, args...).
template <template <typename, bool> class Run, bool kBackward, typename... Args>
void dispatch(const Problem& p, Args... args) {
  switch (p.value_type) {
    case kFloat: return dispatch_width<Run, kBackward, float>(p, args...);
    case kDouble: return dispatch_width<Run, kBackward, double>(p, args...);
    case kHalf: return dispatch_width<Run, kBackward, __half>(p, args...);
    case kBFloat: return dispatch_width<Run, kBackward, __nv_bfloat16>(p, args...);
  }
}
