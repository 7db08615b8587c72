#include "service/memory_checkpoint.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/check.h"
#include "base/error.h"
#include "base/json.h"
#include "checkpoint/checkpoint_folder.h"
#include "checkpoint/safetensors.h"
#include "text/tokenizer.h"

namespace lockstep::test {
namespace {

struct MemoryTensor {
  DType dtype{};
  Shape shape;
  std::vector<std::byte> bytes;
};
using MemoryTensors = std::map<std::string, MemoryTensor>;

class MemorySource final : public TensorSource {
 public:
  explicit MemorySource(const MemoryTensors& tensors) : tensors_(tensors) {
    for (const auto& [name, tensor] : tensors) unclaimed_.insert(name);
  }

  bool Has(const std::string& prefix) const override {
    return std::ranges::any_of(tensors_,
                               [&](const auto& named) { return named.first.starts_with(prefix); });
  }

  bool HasMatrix(const std::string& module) const override { return Has(module + ".weight"); }

  bool AreCopies(const std::string& module, const std::string& other) override {
    return tensors_.at(module + ".weight").bytes == tensors_.at(other + ".weight").bytes;
  }

  StoredMatrix ClaimMatrix(const std::string& module, int outputs, int inputs,
                           WeightRole /*role*/) override {
    const MemoryTensor& tensor = Claim(module + ".weight", {outputs, inputs});
    const HostMatrix matrix{tensor.bytes.data(), tensor.dtype, outputs, inputs};
    return {{nullptr, tensor.dtype, outputs, inputs},
            [matrix](const MatrixConsumer& consume) { consume(matrix); }};
  }

  FloatReader ClaimFloats(const std::string& name, const Shape& shape, float offset) override {
    return [&tensor = Claim(name, shape), offset] {
      std::vector<float> values = Widen(tensor.bytes, tensor.dtype);
      for (float& value : values) value += offset;
      return values;
    };
  }

  StoredExpert ClaimExpert(const std::string& module, const ExpertsSpec& /*spec*/,
                           int /*index*/) override {
    throw ConfigError("{} is missing: this container holds no experts.", module);
  }

  std::vector<std::int64_t> ReadIntegers(const std::string& name, const Shape& /*shape*/) override {
    throw ConfigError("{} is missing: this container holds no integers.", name);
  }

  std::optional<CacheScales> ReadCacheScales(const std::string& /*attention*/,
                                             int /*kv_heads*/) const override {
    return std::nullopt;
  }

  void Skip(const std::string& prefix) override {
    std::erase_if(unclaimed_, [&](const std::string& name) { return name.starts_with(prefix); });
  }

  void CheckAllClaimed() const override {
    if (!unclaimed_.empty()) throw ConfigError("The model has no use for {}.", *unclaimed_.begin());
  }

  void CheckUnchanged() const override {}
  DType PrevailingDType() const override { return tensors_.begin()->second.dtype; }

 private:
  const MemoryTensor& Claim(const std::string& name, const Shape& shape) {
    const MemoryTensor& tensor = tensors_.at(name);
    CHECK(tensor.shape == shape, "{} has another shape", name);
    unclaimed_.erase(name);
    return tensor;
  }

  const MemoryTensors& tensors_;
  std::set<std::string> unclaimed_;
};

class MemoryCheckpoint final : public Checkpoint {
 public:
  explicit MemoryCheckpoint(const std::filesystem::path& folder)
      : config_(ReadJsonFile(folder / "config.json")),
        generation_config_(ReadJsonFile(folder / "generation_config.json")),
        tokenizer_(ReadJsonFile(folder / "tokenizer.json")),
        tokenizer_config_(ReadTokenizerConfig(folder)),
        tokenizer_digest_(CheckpointFolder(folder).ReadTokenizer().digest) {
    const std::map<std::string, DType> types{
        {"BF16", DType::kBFloat16}, {"F16", DType::kFloat16}, {"F32", DType::kFloat32}};
    const MappedFile weights(folder / "model.safetensors");
    for (const StoredTensor& stored : ListTensors(weights)) {
      tensors_[stored.name] = {
          types.at(stored.type), stored.shape, {stored.bytes.begin(), stored.bytes.end()}};
    }
  }

  std::filesystem::path path() const override { return "(memory)"; }

  Config ReadConfig() const override { return {config_, path()}; }
  std::optional<Config> ReadGenerationConfig() const override {
    return Config(generation_config_, path());
  }

  bool HasTokenizer() const override { return true; }
  LoadedTokenizer ReadTokenizer() const override {
    return {std::make_unique<Tokenizer>(tokenizer_, path(), tokenizer_config_), tokenizer_config_,
            tokenizer_digest_};
  }

  std::unique_ptr<TensorSource> OpenTensors(QuantizationConfig /*quantization*/) const override {
    return std::make_unique<MemorySource>(tensors_);
  }

  std::set<std::filesystem::path> DecisiveFiles(bool /*with_weights*/) const override { return {}; }

 private:
  Json config_;
  Json generation_config_;
  Json tokenizer_;
  TokenizerConfig tokenizer_config_;
  std::uint64_t tokenizer_digest_;
  MemoryTensors tensors_;
};

}  // namespace

std::unique_ptr<const Checkpoint> CopyIntoMemory(const std::filesystem::path& folder) {
  return std::make_unique<MemoryCheckpoint>(folder);
}

}  // namespace lockstep::test
