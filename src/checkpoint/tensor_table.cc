#include "checkpoint/tensor_table.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "checkpoint/torch/torch_file.h"

namespace lockstep {
namespace {

std::optional<DType> FindFloatType(std::string_view type) {
  if (type == "BF16") return DType::kBFloat16;
  if (type == "F16") return DType::kFloat16;
  if (type == "F32") return DType::kFloat32;
  return std::nullopt;
}

std::string FormatShape(const std::vector<std::int64_t>& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

// Whether the tensor may be present though no model claims it. None of these is part of the
// function that the model stands for.
bool NeedsNoClaim(std::string_view name) {
  constexpr std::array kEndings{
      // Some checkpoints store rotary tables, which follow from the config.
      "rotary_emb.inv_freq", "rotary_pos_emb.inv_freq", "rotary_emb.cos_cached",
      "rotary_emb.sin_cached",
      // These say how to round activations with scales fixed in advance. Our products compute a
      // scale for each token, and our attention rounds neither queries nor probabilities.
      ".input_scale", ".input_global_scale", ".input_zero_point", ".output_scale", ".q_scale",
      ".q.scale", ".q_zero_point", ".prob_scale", ".prob_output_scale", "_proj_input_scale",
      "_proj_input_global_scale", "_proj_output_scale", ".activation_scale",
      "_proj_activation_scale",
      // Only an FP8 cache needs these, and FindCacheScales reads them for it.
      ".k_scale", ".v_scale", ".kv_scale", ".k_cache.scale", ".v_cache.scale", ".k_zero_point",
      ".v_zero_point"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

// A file that is gone has the earliest time.
std::filesystem::file_time_type WriteTimeOf(const std::filesystem::path& path) {
  std::error_code gone;
  return std::filesystem::last_write_time(path, gone);
}

template <typename Integer>
std::vector<std::int64_t> WidenIntegers(std::span<const std::byte> bytes) {
  std::vector<std::int64_t> values(bytes.size() / sizeof(Integer));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Integer value = 0;
    std::memcpy(&value, &bytes[i * sizeof value], sizeof value);
    values[i] = value;
  }
  return values;
}

}  // namespace

std::vector<std::int64_t> Tensor::shape() const {
  return {stored_->shape.begin() + sliced_dimensions_, stored_->shape.end()};
}

Tensor Tensor::Slice(int index) const {
  Tensor slice = *this;
  ++slice.sliced_dimensions_;
  const std::size_t size = bytes_.size() / shape().front();
  slice.bytes_ = bytes_.subspan(index * size, size);
  return slice;
}

Tensor Tensor::Expect(const std::vector<std::int64_t>& shape) const {
  std::vector<std::int64_t> whole = shape;
  whole.insert(whole.begin(), stored_->shape.begin(), stored_->shape.begin() + sliced_dimensions_);
  if (whole == stored_->shape) return *this;
  Refuse(fmt::format("has the shape {:.200}, but config.json implies {}. {}",
                     FormatShape(stored_->shape), FormatShape(whole), kMismatchRemedy));
}

Tensor Tensor::Expect(std::initializer_list<std::string_view> types,
                      const std::vector<std::int64_t>& shape) const {
  if (std::ranges::find(types, type()) != types.end()) return Expect(shape);
  Refuse(fmt::format("has the type {}, but only {} can be read there. See docs/formats.md.", type(),
                     fmt::join(types, " or ")));
}

DType Tensor::FloatType() const {
  Expect({"BF16", "F16", "F32"}, shape());
  return *FindFloatType(type());
}

FloatReader Tensor::Floats() const {
  return [tensor = *this, dtype = FloatType()] {
    std::vector<float> values = Widen(tensor.bytes(), dtype);
    tensor.Release();
    return values;
  };
}

std::vector<std::int64_t> Tensor::ReadIntegers() const {
  Expect({"I64", "I32", "BOOL"}, shape());
  const auto widen = type() == "I64"   ? WidenIntegers<std::int64_t>
                     : type() == "I32" ? WidenIntegers<std::int32_t>
                                       : WidenIntegers<std::uint8_t>;
  std::vector<std::int64_t> values = widen(bytes_);
  Release();
  return values;
}

bool Tensor::Equals(const Tensor& other) const {
  constexpr std::size_t kStep = 16 << 20;
  if (type() != other.type() || shape() != other.shape()) return false;
  // torch stores tied tensors once.
  if (bytes_.data() == other.bytes_.data()) return true;
  for (std::size_t at = 0; at < bytes_.size(); at += kStep) {
    const std::size_t size = std::min(kStep, bytes_.size() - at);
    const bool equal = std::memcmp(&bytes_[at], &other.bytes_[at], size) == 0;
    file_->Release(bytes_.subspan(at, size));
    other.file_->Release(other.bytes_.subspan(at, size));
    if (!equal) return false;
  }
  return true;
}

void Tensor::Refuse(std::string_view complaint) const {
  throw ConfigError("{}: tensor {:.200} {}", file_->path().string(), stored_->name, complaint);
}

TensorTable::TensorTable(std::filesystem::path folder, const TensorLayout& layout)
    : folder_(std::move(folder)) {
  for (const std::filesystem::path& path :
       layout.find_files ? layout.find_files(folder_) : FindWeightFiles(folder_)) {
    write_times_[path] = WriteTimeOf(path);
    const MappedFile& file = files_.emplace_back(path);
    const auto list = path.extension() == ".bin" ? ListTorchTensors : ListTensors;
    for (const StoredTensor& tensor : list(file)) {
      if (!layout.rename) {
        Add(tensor.name, tensor, file);
      } else if (const std::string name = layout.rename(tensor.name); !name.empty()) {
        Add(name, tensor, file);
      }
    }
  }
}

bool TensorTable::ContainsPrefix(const std::string& prefix) const {
  const auto first = entries_.lower_bound(prefix);
  return first != entries_.end() && first->first.starts_with(prefix);
}

bool TensorTable::ContainsSuffix(std::string_view suffix) const {
  return std::ranges::any_of(entries_,
                             [&](const auto& named) { return named.first.ends_with(suffix); });
}

std::optional<Tensor> TensorTable::Find(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) return std::nullopt;
  return Tensor(found->second.tensor, *found->second.file);
}

bool TensorTable::HoldsCopies(const std::string& prefix, const std::string& other) const {
  const auto endings_under = [&](const std::string& stem) {
    std::vector<std::string> endings;
    for (auto at = entries_.lower_bound(stem); at != entries_.end() && at->first.starts_with(stem);
         ++at) {
      if (!NeedsNoClaim(at->first)) endings.push_back(at->first.substr(stem.size()));
    }
    return endings;
  };
  const std::vector<std::string> endings = endings_under(prefix);
  return endings == endings_under(other) &&
         std::ranges::all_of(endings, [&](const std::string& ending) {
           return Find(prefix + ending).value().Equals(Find(other + ending).value());
         });
}

Tensor TensorTable::Claim(const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    throw ConfigError("The checkpoint in {} lacks the tensor {}. {}", folder_.string(), name,
                      kMismatchRemedy);
  }
  found->second.claimed = true;
  return {found->second.tensor, *found->second.file};
}

void TensorTable::Skip(const std::string& prefix) {
  for (auto at = entries_.lower_bound(prefix);
       at != entries_.end() && at->first.starts_with(prefix); ++at) {
    at->second.claimed = true;
  }
}

void TensorTable::CheckAllClaimed() const {
  const auto unclaimed = [](const auto& named) { return !named.second.claimed; };
  const auto first = std::ranges::find_if(entries_, unclaimed);
  if (first == entries_.end()) return;
  const auto more = std::ranges::count_if(entries_, unclaimed) - 1;
  throw ConfigError("{}: the model has no use for the tensor {:.200}{}. {}",
                    first->second.file->path().string(), first->second.tensor.name,
                    more > 0 ? fmt::format(" and {} more", more) : "", kMismatchRemedy);
}

void TensorTable::CheckUnchanged() const {
  for (const MappedFile& file : files_) {
    std::error_code gone;
    if (std::filesystem::file_size(file.path(), gone) == file.bytes().size() &&
        WriteTimeOf(file.path()) == write_times_.at(file.path())) {
      continue;
    }
    throw ConfigError("{} has changed while it was loading. Start again once it is complete.",
                      file.path().string());
  }
}

DType TensorTable::PrevailingDType() const {
  std::map<DType, std::size_t> numbers{{DType::kFloat32, 0}};
  for (const auto& [name, entry] : entries_) {
    if (const auto dtype = FindFloatType(entry.tensor.type)) {
      numbers[*dtype] += entry.tensor.bytes.size() / SizeOf(*dtype);
    }
  }
  return std::ranges::max_element(numbers, {}, &decltype(numbers)::value_type::second)->first;
}

void TensorTable::Add(const std::string& name, const StoredTensor& tensor, const MappedFile& file) {
  const auto [entry, added] = entries_.try_emplace(name, Entry{tensor, &file, NeedsNoClaim(name)});
  if (!added) {
    throw ConfigError("Tensor {:.200} is in both {} and {}. Remove the file that does not belong.",
                      tensor.name, entry->second.file->path().string(), file.path().string());
  }
}

}  // namespace lockstep
