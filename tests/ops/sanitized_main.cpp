// Drives the CPU kernel with odd shapes and wild coordinates, for the sanitizers to watch.
#include <cstdio>
#include <limits>
#include <random>

#include "cpu.cpp"

int main() {
  std::mt19937 random(0);
  const float infinity = std::numeric_limits<float>::infinity();
  const float wild[] = {std::nanf(""), infinity, -infinity, 1e30f, -3e9f, 0, 1, -1e-9f};
  for (int round = 0; round < 200; ++round) {
    Problem p{};
    p.batch = 1 + random() % 2, p.queries = random() % 40, p.heads = 1 + random() % 3;
    p.channels = round % 2 ? 32 : 1 + random() % 40;
    p.levels = 1 + random() % kMaxLevels, p.points = 1 + random() % 5;
    for (int level = 0; level < p.levels; ++level) {
      p.heights[level] = 1 + random() % 6, p.widths[level] = 1 + random() % 6;
      p.starts[level] = p.cells;
      p.cells += p.heights[level] * p.widths[level];
    }
    const size_t rows = p.batch * p.queries * p.heads, points = rows * p.levels * p.points;
    std::vector<float> value(p.batch * p.cells * p.heads * p.channels, 1), grad_value(value.size());
    std::vector<float> locations(2 * points), grad_locations(2 * points), weights(points, 1);
    std::vector<float> grad_weights(points), output(rows * p.channels);
    for (float& at : locations) at = random() % 3 ? random() % 2000 / 1e3f - 0.5f : wild[random() % 8];
    p.value = value.data(), p.locations = locations.data(), p.weights = weights.data();
    p.grad_output = p.output = output.data(), p.grad_value = grad_value.data();
    p.grad_locations = grad_locations.data(), p.grad_weights = grad_weights.data();
    if (deform_forward(&p, 1) || deform_backward(&p, 1)) return 1;
    for (const auto* tensor : {&output, &grad_value, &grad_locations, &grad_weights})
      for (float number : *tensor)
        if (!std::isfinite(number)) return 2;
  }
  std::puts("clean");
}
