#include <map>
#include <utility>

#include "checkpoint/formats/formats.h"
#include "checkpoint/tensor_source.h"
#include "checkpoint/tensor_table.h"

namespace lockstep {
namespace {

class StoredTensors final : public TensorSource {
 public:
  StoredTensors(const std::filesystem::path& folder, QuantizationConfig quantization,
                const TensorLayout& layout)
      : table_(folder, layout),
        quantization_(std::move(quantization)),
        order_rows_(layout.order_rows) {}

  bool Has(const std::string& prefix) const override { return table_.ContainsPrefix(prefix); }

  bool HasMatrix(const std::string& module) const override { return HasAnyFormat(table_, module); }

  bool AreCopies(const std::string& module, const std::string& other) override {
    const auto [known, is_new] = copies_.try_emplace({module, other});
    if (is_new) known->second = table_.HoldsCopies(module + ".", other + ".");
    return known->second;
  }

  StoredMatrix ClaimMatrix(const std::string& module, int outputs, int inputs,
                           WeightRole /*role*/) override {
    // A parameter that belongs to no module of its own has no ".weight".
    if (table_.Find(module)) return FloatMatrixOf(table_.Claim(module), outputs, inputs);
    StoredMatrix matrix = ClaimAnyFormat({table_, quantization_, module, outputs, inputs});
    std::vector<int> rows = order_rows_ ? order_rows_(module, outputs) : std::vector<int>();
    if (rows.empty()) return matrix;
    return SelectRows(std::move(matrix), std::move(rows));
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

  std::unique_ptr<HostTable> ClaimTable(const std::string& module,
                                        const TableShape& shape) override {
    return ClaimMappedTable(table_, module, shape);
  }

  std::vector<std::int64_t> ReadIntegers(const std::string& name, const Shape& shape) override {
    return table_.Claim(name).Expect(shape).ReadIntegers();
  }

  std::optional<CacheScales> ReadCacheScales(const std::string& attention,
                                             int kv_heads) const override {
    return FindCacheScales(table_, quantization_, attention, kv_heads);
  }

  void Skip(const std::string& prefix) override { table_.Skip(prefix); }
  void CheckAllClaimed() const override { table_.CheckAllClaimed(); }
  void CheckUnchanged() const override { table_.CheckUnchanged(); }
  DType PrevailingDType() const override { return table_.PrevailingDType(); }

 private:
  TensorTable table_;
  QuantizationConfig quantization_;
  decltype(TensorLayout::order_rows) order_rows_;
  std::map<std::pair<std::string, std::string>, bool> copies_;
};

}  // namespace

std::unique_ptr<TensorSource> OpenStoredTensors(const std::filesystem::path& folder,
                                                QuantizationConfig quantization,
                                                const TensorLayout& layout) {
  return std::make_unique<StoredTensors>(folder, std::move(quantization), layout);
}

}  // namespace lockstep
