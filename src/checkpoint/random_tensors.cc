#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "checkpoint/random_matrix.h"
#include "checkpoint/tensor_source.h"

namespace lockstep {
namespace {

std::size_t CountOf(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies());
}

class RandomTensors final : public TensorSource {
 public:
  RandomTensors(DType dtype, QuantizationConfig quantization)
      : dtype_(dtype), quantization_(std::move(quantization)) {}

  bool Has(const std::string& /*prefix*/) const override { return false; }
  bool HasMatrix(const std::string& /*module*/) const override { return false; }
  bool AreCopies(const std::string& /*module*/, const std::string& /*other*/) override {
    return false;
  }

  StoredMatrix ClaimMatrix(const std::string& module, int outputs, int inputs,
                           WeightRole role) override {
    // Quantisers leave out routers and embeddings, tied ones too, even where their lists do not.
    const bool quantizable = role == WeightRole::kLayer || module.ends_with("lm_head");
    return RandomMatrix(module, {nullptr, dtype_, outputs, inputs,
                                 quantizable ? quantization_.EncodingOf(module) : std::nullopt});
  }

  StoredExpert ClaimExpert(const std::string& module, const ExpertsSpec& spec, int index) override {
    const auto part = [&](const char* name, int outputs, int inputs) {
      const std::string at = fmt::format("{}.{}.{}", module, index, name);
      return StoredExpert::Part{ClaimMatrix(at, outputs, inputs, WeightRole::kLayer),
                                spec.has_bias ? ClaimFloats(at + ".bias", {outputs}, 0) : nullptr};
    };
    return {spec.gated ? part("gate_proj", spec.width, spec.hidden) : StoredExpert::Part{},
            part("up_proj", spec.width, spec.hidden), part("down_proj", spec.hidden, spec.width)};
  }

  // A norm's gain is drawn around one, whatever offset the family stores it with.
  FloatReader ClaimFloats(const std::string& name, const Shape& shape, float /*offset*/) override {
    // Gates of about a half follow the norm of several streams, so it makes up for them.
    const float gain = name.ends_with("hc_norm.weight") ? 2 : 1;
    const float centre = shape.size() == 1 && name.ends_with("weight") ? gain : 0;
    const float radius = std::sqrt(3 / static_cast<float>(shape.empty() ? 1 : shape.back()));
    return
        [=, dtype = dtype_] { return RandomFloats(name, dtype, CountOf(shape), centre, radius); };
  }

  std::unique_ptr<HostTable> ClaimTable(const std::string& module,
                                        const TableShape& shape) override {
    return CreateRandomTable(module, shape);
  }

  std::vector<std::int64_t> ReadIntegers(const std::string& /*name*/, const Shape& shape) override {
    return std::vector<std::int64_t>(CountOf(shape));
  }

  std::optional<CacheScales> ReadCacheScales(const std::string& /*attention*/,
                                             int /*kv_heads*/) const override {
    return std::nullopt;
  }

  void Skip(const std::string& /*prefix*/) override {}
  void CheckAllClaimed() const override {}
  void CheckUnchanged() const override {}
  DType PrevailingDType() const override { return dtype_; }

 private:
  DType dtype_;
  QuantizationConfig quantization_;
};

}  // namespace

std::unique_ptr<TensorSource> CreateRandomTensors(DType dtype, QuantizationConfig quantization) {
  return std::make_unique<RandomTensors>(dtype, std::move(quantization));
}

}  // namespace lockstep
