#include "formats/checkpoint.h"

#include <cstdint>
#include <utility>

#include "checkpoint/safetensors.h"

namespace lockstep::test {

Checkpoint::Checkpoint(const std::string& name, const std::string& expected)
    : Checkpoint(Fixture("formats/" + name),
                 ReadExpected("../../formats/" + name + "/" + expected)) {}

Checkpoint Checkpoint::OfFamily(const std::string& name) {
  return {Fixture("models/" + name), ReadExpected(name)};
}

Checkpoint::Checkpoint(const std::filesystem::path& folder, Expected expected)
    : config(ReadJsonFile(folder / "config.json")), expected_(std::move(expected)) {
  std::filesystem::copy(folder, folder_.path());
  const MappedFile file(folder_.path() / "model.safetensors");
  for (const auto& [tensor, type, shape, bytes] : ListTensors(file)) {
    tensors[tensor] = {type, shape, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
  }
}

const std::filesystem::path& Checkpoint::Write() const {
  Json header;
  std::string data;
  for (const auto& [name, entry] : tensors) {
    header[name] = {{"dtype", entry.type},
                    {"shape", entry.shape},
                    {"data_offsets", {data.size(), data.size() + entry.bytes.size()}}};
    data += entry.bytes;
  }
  // The header's odd length leaves the tensors unaligned.
  std::string text = DumpJson(header);
  if (text.size() % 2 == 0) text += ' ';
  const std::uint64_t length = text.size();
  folder_.Write("model.safetensors",
                std::string(reinterpret_cast<const char*>(&length), sizeof length) + text + data);
  folder_.Write("config.json", DumpJson(config));
  return folder_.path();
}

double Checkpoint::Error(DType kv_dtype) const {
  const auto executor = Load(Write(), {.dtype = DType::kFloat32, .kv_cache_dtype = kv_dtype});
  return LargestError(Score(*executor, expected_.tokens), expected_);
}

ExecutorInfo Checkpoint::Info(ExecutorOptions options) const {
  options.threads = 1;
  return Load(Write(), options)->info();
}

}  // namespace lockstep::test
