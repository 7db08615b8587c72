#include "checkpoint/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr std::size_t kLengthBytes = 8;
constexpr std::int64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

// A tensor and where it lies, counted from the end of the header.
struct PlacedTensor {
  StoredTensor tensor;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

// Every type of the format, so that a sound file is not called damaged for one that nothing reads.
std::optional<int> ElementBits(std::string_view type) {
  constexpr auto kTypes = std::to_array<std::pair<std::string_view, int>>({
      {"F4", 4},      {"F6_E2M3", 6},     {"F6_E3M2", 6}, {"F8_E4M3", 8}, {"F8_E4M3FNUZ", 8},
      {"F8_E5M2", 8}, {"F8_E5M2FNUZ", 8}, {"F8_E8M0", 8}, {"BF16", 16},   {"F16", 16},
      {"F32", 32},    {"F64", 64},        {"C64", 64},    {"BOOL", 8},    {"I8", 8},
      {"U8", 8},      {"I16", 16},        {"U16", 16},    {"I32", 32},    {"U32", 32},
      {"I64", 64},    {"U64", 64},
  });
  for (const auto& [name, bits] : kTypes) {
    if (name == type) return bits;
  }
  return std::nullopt;
}

std::vector<std::int64_t> ReadSizes(const std::string& name, const Json& entry, const char* key) {
  const auto is_size = [](const Json& value) {
    return value.is_number_unsigned() && std::in_range<std::int64_t>(value.get<std::uint64_t>());
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    throw Error("tensor {:.200} has no valid \"{}\"", name, key);
  }
  return list->get<std::vector<std::int64_t>>();
}

PlacedTensor ReadExtent(const std::string& name, const Json& entry) {
  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string()) {
    throw Error("tensor {:.200} has no valid \"dtype\"", name);
  }
  StoredTensor tensor{name, type->get<std::string>(), ReadSizes(name, entry, "shape")};
  const auto element = ElementBits(tensor.type);
  if (!element) throw Error("tensor {:.200} has the unknown type {:.40}", name, tensor.type);

  std::int64_t bits = *element;
  for (const std::int64_t size : tensor.shape) {
    if (__builtin_mul_overflow(bits, size, &bits)) {
      throw Error("the shape of tensor {:.200} overflows 64 bits", name);
    }
  }
  if (bits % 8 != 0) throw Error("tensor {:.200} ends within a byte", name);
  const std::int64_t bytes = bits / 8;
  const std::vector<std::int64_t> offsets = ReadSizes(name, entry, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != bytes) {
    throw Error("the offsets of tensor {:.200} do not span the {} bytes of its shape", name, bytes);
  }
  return {std::move(tensor), offsets[0], offsets[1]};
}

// The JSON text that follows the length.
std::string_view FindHeader(std::string_view file) {
  if (file.size() < kLengthBytes) throw Error("it is truncated at {} bytes", file.size());
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  if (length > kMaxHeaderBytes) throw Error("it does not begin with a safetensors header");
  if (length > file.size() - kLengthBytes) {
    throw Error("it is truncated at {} bytes, inside a header of {}", file.size(), length);
  }
  return file.substr(kLengthBytes, length);
}

std::vector<StoredTensor> ReadHeader(std::string_view text, std::span<const std::byte> data) {
  const Json header = ParseJson(text);
  if (!header.is_object()) throw Error("its header is not a JSON object");
  std::vector<PlacedTensor> extents;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name != "__metadata__") extents.push_back(ReadExtent(name, entry));
  }
  std::ranges::sort(extents, {}, [](const PlacedTensor& e) { return std::pair(e.begin, e.end); });

  std::int64_t covered = 0;
  for (const auto& [tensor, begin, end] : extents) {
    if (begin < covered) throw Error("tensor {:.200} overlaps another", tensor.name);
    if (begin > covered) throw Error("there is a gap before tensor {:.200}", tensor.name);
    covered = end;
  }
  if (covered > std::ssize(data)) {
    throw Error("it is truncated: it has {} bytes of tensors out of {}", data.size(), covered);
  }
  if (covered < std::ssize(data)) {
    throw Error("{} stray bytes follow its last tensor", std::ssize(data) - covered);
  }

  std::vector<StoredTensor> tensors;
  tensors.reserve(extents.size());
  for (auto& [tensor, begin, end] : extents) {
    tensor.bytes = data.subspan(begin, end - begin);
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

std::vector<fs::path> ReadIndex(const fs::path& path) {
  const Json index = ReadJsonFile(path);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() || map->empty()) {
    throw ConfigError("{} has no \"weight_map\". Fetch it again.", path.string());
  }
  std::set<std::string> names;
  for (const Json& name : *map) {
    const fs::path relative = name.is_string() ? name.get<std::string>() : "";
    if (relative.empty() || relative.is_absolute() ||
        std::find(relative.begin(), relative.end(), "..") != relative.end()) {
      throw ConfigError("{} names the shard {:.200}, which is not a file inside its folder.",
                        path.string(), DumpJson(name));
    }
    names.insert(relative.string());
  }
  std::vector<fs::path> files;
  files.reserve(names.size());
  for (const std::string& name : names) files.push_back(path.parent_path() / name);
  return files;
}

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::vector<fs::path> RequireShards(const fs::path& index, std::vector<fs::path> shards) {
  const auto missing = std::ranges::find_if_not(shards, Exists);
  if (missing == shards.end()) return shards;
  throw ConfigError(
      "{} names the shard {:.200}, which is missing. Download it to that folder, or "
      "delete the index if it is left over from other weights.",
      index.string(), missing->lexically_relative(index.parent_path()).string());
}

// The index comes first, since `whole` may be only one of the files that it names. But saving a
// model in one file over its shards can leave their index behind.
std::vector<fs::path> ChooseByIndex(const fs::path& index, const fs::path& whole) {
  std::vector<fs::path> shards = ReadIndex(index);
  const bool is_unlisted = Exists(whole) && std::ranges::count(shards, whole) == 0;
  if (is_unlisted && std::ranges::none_of(shards, Exists)) {
    LogWarning("None of the shards that {} names exists, so {} is read instead.", index.string(),
               whole.filename().string());
    return {whole};
  }
  shards = RequireShards(index, std::move(shards));
  if (is_unlisted) {
    LogWarning("{} is not read, since {} names other files. To serve it, delete that index.",
               whole.string(), index.filename().string());
  }
  return shards;
}

}  // namespace

std::string_view WeightFileText(const MappedFile& file) {
  const std::string_view text(reinterpret_cast<const char*>(file.bytes().data()),
                              file.bytes().size());
  if (text.starts_with("version https://git-lfs")) {
    throw ConfigError("{} is a Git LFS pointer, not the weights. Run `git lfs pull` in its folder.",
                      file.path().string());
  }
  return text;
}

std::vector<StoredTensor> ListTensors(const MappedFile& file) {
  const std::string_view text = WeightFileText(file);
  try {
    const std::string_view header = FindHeader(text);
    return ReadHeader(header, file.bytes().subspan(kLengthBytes + header.size()));
  } catch (const Error& error) {
    throw ConfigError("{} is damaged: {}. Delete it and download it again.", file.path().string(),
                      error.what());
  }
}

std::vector<fs::path> FindShards(const fs::path& index) {
  return RequireShards(index, ReadIndex(index));
}

std::vector<fs::path> FindWeightFiles(const fs::path& folder) {
  const fs::path single = folder / "model.safetensors";
  if (const fs::path index = folder / "model.safetensors.index.json"; Exists(index)) {
    return ChooseByIndex(index, single);
  }
  if (Exists(single)) return {single};

  std::set<fs::path> shards;
  std::set<fs::path> others;
  std::error_code error;
  for (const fs::path& file : fs::directory_iterator(folder, error)) {
    const fs::path extension = file.extension();
    if (extension == ".safetensors") shards.insert(file);
    if (extension == ".bin" || extension == ".pth" || extension == ".gguf") others.insert(file);
  }
  if (!shards.empty()) return {shards.begin(), shards.end()};
  if (const fs::path whole = folder / "pytorch_model.bin"; others.contains(whole)) return {whole};
  if (const fs::path index = folder / "pytorch_model.bin.index.json"; Exists(index)) {
    return FindShards(index);
  }
  if (!others.empty()) {
    throw ConfigError(
        "{} has {} but no safetensors file or pytorch_model.bin. Use a safetensors copy "
        "of the model; transformers' save_pretrained() writes one.",
        folder.string(), others.begin()->filename().string());
  }
  throw ConfigError("{} has no weights. Download the model's *.safetensors files to that folder.",
                    folder.string());
}

}  // namespace lockstep
