#include <algorithm>
#include <list>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "checkpoint/mapped_file.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/tensor_source.h"

namespace lockstep {
namespace {

constexpr std::string_view kMismatchRemedy =
    "Check that config.json and the weights come from the same model.";

std::optional<DType> FloatType(std::string_view type) {
  if (type == "BF16") return DType::kBFloat16;
  if (type == "F16") return DType::kFloat16;
  if (type == "F32") return DType::kFloat32;
  return std::nullopt;
}

std::string FormatShape(const std::vector<std::int64_t>& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

class StoredTensors final : public TensorSource {
 public:
  explicit StoredTensors(std::filesystem::path folder) : folder_(std::move(folder)) {
    for (const std::filesystem::path& path : FindWeightFiles(folder_)) {
      const MappedFile& file = files_.emplace_back(path);
      for (const StoredTensor& tensor : ListTensors(file)) Add(tensor, file);
    }
  }

  DType Claim(const TensorSpec& spec) override {
    const auto found = entries_.find(spec.name);
    if (found == entries_.end()) {
      throw ConfigError("The checkpoint in {} lacks the tensor {}. {}", folder_.string(), spec.name,
                        kMismatchRemedy);
    }
    auto& [tensor, file, claimed] = found->second;
    const std::optional<DType> dtype = FloatType(tensor.type);
    if (!dtype) {
      throw ConfigError(
          "{}: tensor {} has the type {}, but only BF16, F16 and F32 are supported. Use an "
          "unquantised copy of the model, with --quantization int8 or int4 to save memory.",
          file->path().string(), spec.name, tensor.type);
    }
    if (tensor.shape != spec.shape) {
      throw ConfigError("{}: tensor {} has the shape {:.200}, but config.json implies {}. {}",
                        file->path().string(), spec.name, FormatShape(tensor.shape),
                        FormatShape(spec.shape), kMismatchRemedy);
    }
    claimed = true;
    return *dtype;
  }

  void Waive(const std::string& name) override {
    if (const auto found = entries_.find(name); found != entries_.end()) {
      found->second.claimed = true;
    }
  }

  void CheckAllClaimed() const override {
    const auto unclaimed = [](const auto& named) { return !named.second.claimed; };
    const auto first = std::ranges::find_if(entries_, unclaimed);
    if (first == entries_.end()) return;
    const auto more = std::ranges::count_if(entries_, unclaimed) - 1;
    throw ConfigError("{}: the model has no use for the tensor {:.200}{}. {}",
                      first->second.file->path().string(), first->first,
                      more > 0 ? fmt::format(" and {} more", more) : "", kMismatchRemedy);
  }

  void Read(const TensorSpec& spec, const Consumer& consume) override {
    const Entry& entry = entries_.at(spec.name);
    consume(entry.tensor.bytes);
    entry.file->Release(entry.tensor.bytes);
  }

  DType PrevailingDType() const override {
    std::map<DType, std::size_t> numbers{{DType::kFloat32, 0}};
    for (const auto& [name, entry] : entries_) {
      if (const auto dtype = FloatType(entry.tensor.type)) {
        numbers[*dtype] += entry.tensor.bytes.size() / SizeOf(*dtype);
      }
    }
    return std::ranges::max_element(numbers, {}, &decltype(numbers)::value_type::second)->first;
  }

 private:
  struct Entry {
    StoredTensor tensor;
    const MappedFile* file = nullptr;
    bool claimed = false;
  };

  void Add(const StoredTensor& tensor, const MappedFile& file) {
    // Older checkpoints store the rotary frequencies, which follow from the config.
    const bool derived = tensor.name.ends_with("rotary_emb.inv_freq");
    const auto [entry, added] = entries_.try_emplace(tensor.name, Entry{tensor, &file, derived});
    if (!added) {
      throw ConfigError(
          "Tensor {:.200} is in both {} and {}. Remove the file that does not belong.", tensor.name,
          entry->second.file->path().string(), file.path().string());
    }
  }

  std::filesystem::path folder_;
  std::list<MappedFile> files_;
  std::map<std::string, Entry> entries_;
};

}  // namespace

std::unique_ptr<TensorSource> OpenStoredTensors(const std::filesystem::path& folder) {
  return std::make_unique<StoredTensors>(folder);
}

}  // namespace lockstep
