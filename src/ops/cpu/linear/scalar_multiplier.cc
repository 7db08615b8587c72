// The recipes: these functions define the bits of every matrix product.

#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/cpu/linear/multiplier.h"
#include "ops/cpu/linear/packed_weight.h"
#include "ops/rounding.h"

namespace lockstep::cpu {
namespace {

// Adds `sum_of(first, end)` for each span of the inputs, in order.
template <typename SumOf>
float AddSpans(int inputs, SumOf sum_of) {
  float total = 0;
  for (int first = 0; first < inputs; first += kSpan) {
    total += sum_of(first, std::min(first + kSpan, inputs));
  }
  return total;
}

// The odd input of each pair goes first, as in vdpbf16ps.
float SumPairs(const float* w, const float* x, int first, int end) {
  float sum = 0;
  for (int i = first; i < end; i += 2) {
    sum = std::fma(w[i + 1], x[i + 1], sum);
    sum = std::fma(w[i], x[i], sum);
  }
  return sum;
}

float FloatRecipe(const Layout& layout, const DecodedRow& w, const float* x) {
  return AddSpans(layout.inputs,
                  [&](int first, int end) { return SumPairs(w.values.data(), x, first, end); });
}

float Fp8Recipe(const Layout& layout, const DecodedRow& w, const float* x) {
  return AddSpans(layout.inputs, [&](int first, int end) {
    float sum = 0;
    for (int i = first; i < end; i += layout.group) {
      const float group = SumPairs(w.values.data(), x, i, std::min(i + layout.group, end));
      sum = std::fma(group, w.scales[i / layout.group], sum);
    }
    return sum;
  });
}

float IntegerRecipe(const Layout& layout, const DecodedRow& w, const std::int32_t* codes,
                    const float* scales) {
  return AddSpans(layout.inputs, [&](int first, int end) {
    float sum = 0;
    for (int i = first; i < end; i += layout.run) {
      std::int32_t dot = 0;
      for (int j = i; j < i + layout.run; ++j) dot += static_cast<int>(w.values[j]) * codes[j];
      const float scale = w.scales[i / layout.group] * scales[i / layout.run];
      sum = std::fma(static_cast<float>(dot), scale, sum);
    }
    return sum;
  });
}

template <int kCount>
float RoundRun(Format format, float* x, std::int32_t* codes) {
  if (format == Format::kHadamard8) return RoundToHadamard8(x, codes);
  return format == Format::kInt8 ? RoundToInt8<kCount, true>(x, codes)
                                 : RoundToInt8<kCount, false>(x, codes);
}

class ScalarMultiplier final : public Multiplier {
 public:
  ScalarMultiplier(ThreadPool& pool, bool narrow)
      : pool_(pool), narrow_(narrow), rows_(pool.size()) {}

  void Multiply(std::span<const Product> products) override {
    for (const Product& product : products) {
      const auto& weight = static_cast<const PackedWeight&>(*product.projection.weight);
      const std::size_t size = static_cast<std::size_t>(product.x.rows) * weight.layout().inputs;
      if (size == 0) continue;
      x_.resize(size);
      codes_.resize(size);
      scales_.resize(size / weight.layout().run);
      pool_.ParallelFor(product.x.rows, [&](int row, int) { Prepare(weight, product.x, row); });
      pool_.ParallelFor(weight.tiles(), [&](int tile, int thread) {
        const int width = weight.layout().tiling.outputs;
        const int end = std::min((tile + 1) * width, weight.outputs());
        for (int output = tile * width; output < end; ++output) {
          MultiplyOutput(weight, product.projection, output, rows_[thread]);
        }
      });
    }
  }

 private:
  void Prepare(const PackedWeight& weight, Matrix x, int row) {
    const Layout& layout = weight.layout();
    const std::ptrdiff_t first = std::ptrdiff_t{row} * layout.inputs;
    weight.Arrange(x.Row(row), &x_[first]);
    if (!narrow_ || layout.format < Format::kBFloat16) return;
    const auto round = layout.run == kBlock ? RoundRun<kBlock> : RoundRun<kBlock / 2>;
    for (std::ptrdiff_t i = first; i < first + layout.inputs; i += layout.run) {
      if (layout.format < Format::kInt8) {
        std::transform(&x_[i], &x_[i] + layout.run, &x_[i], RoundToBFloat16);
      } else {
        scales_[i / layout.run] = round(layout.format, &x_[i], &codes_[i]);
      }
    }
  }

  void MultiplyOutput(const PackedWeight& weight, const Projection& projection, int output,
                      DecodedRow& w) const {
    const Layout& layout = weight.layout();
    const bool integers = layout.format >= Format::kInt8;
    if (integers && !narrow_) {
      weight.Dequantize(output, w);
    } else {
      weight.Read(output, w);
    }
    for (int row = 0; row < projection.out.rows; ++row) {
      const std::ptrdiff_t first = std::ptrdiff_t{row} * layout.inputs;
      float result = 0;
      if (integers && narrow_) {
        result = IntegerRecipe(layout, w, &codes_[first], &scales_[first / layout.run]);
      } else if (layout.format == Format::kFp8) {
        result = Fp8Recipe(layout, w, &x_[first]);
      } else {
        result = FloatRecipe(layout, w, &x_[first]);
      }
      if (projection.bias != nullptr) result += projection.bias->data.get()[output];
      float& out = projection.out.Row(row)[output];
      out = projection.accumulate ? out + result : result;
    }
  }

  ThreadPool& pool_;
  bool narrow_;
  std::vector<DecodedRow> rows_;  // For each thread.
  std::vector<float> x_;
  std::vector<std::int32_t> codes_;
  std::vector<float> scales_;
};

}  // namespace

std::unique_ptr<Multiplier> CreateScalarMultiplier(ThreadPool& pool, bool narrow) {
  return std::make_unique<ScalarMultiplier>(pool, narrow);
}

}  // namespace lockstep::cpu
