#include <utility>

#include "checkpoint/formats/formats.h"
#include "checkpoint/tensor_source.h"
#include "checkpoint/tensor_table.h"

namespace lockstep {
namespace {

class StoredTensors final : public TensorSource {
 public:
  StoredTensors(const std::filesystem::path& folder, QuantizationConfig quantization)
      : table_(folder), quantization_(std::move(quantization)) {}

  bool Has(const std::string& prefix) const override { return table_.ContainsPrefix(prefix); }

  StoredMatrix ClaimMatrix(const std::string& module, int outputs, int inputs,
                           WeightRole /*role*/) override {
    return ClaimAnyFormat({table_, quantization_, module, outputs, inputs});
  }

  StoredExpert ClaimExpert(const std::string& module, const ExpertsSpec& spec, int index) override {
    return ClaimAnyExpert(table_, quantization_, module, spec, index);
  }

  FloatReader ClaimFloats(const std::string& name, const Shape& shape, float offset) override {
    return [read = table_.Claim(name).Expect(shape).Floats(), offset] {
      std::vector<float> values = read();
      for (float& value : values) value += offset;
      return values;
    };
  }

  std::vector<std::int64_t> ReadIntegers(const std::string& name, const Shape& shape) override {
    return table_.Claim(name).Expect(shape).ReadIntegers();
  }

  void Waive(const std::string& prefix) override { table_.Waive(prefix); }
  void CheckAllClaimed() const override { table_.CheckAllClaimed(); }
  DType PrevailingDType() const override { return table_.PrevailingDType(); }

 private:
  TensorTable table_;
  QuantizationConfig quantization_;
};

}  // namespace

std::unique_ptr<TensorSource> OpenStoredTensors(const std::filesystem::path& folder,
                                                QuantizationConfig quantization) {
  return std::make_unique<StoredTensors>(folder, std::move(quantization));
}

}  // namespace lockstep
