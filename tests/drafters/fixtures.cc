#include "fixtures.h"

#include <cstring>
#include <fstream>

#include "base/file.h"
#include "base/json.h"

namespace lockstep::test {
namespace {

constexpr const char* kWeights = "model.safetensors";

Tensors ReadTensors(const std::filesystem::path& path) {
  std::string file(std::filesystem::file_size(path), 0);
  std::ifstream(path, std::ios::binary).read(file.data(), std::ssize(file));
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof length);
  const Json header = ParseJson(file.substr(sizeof length, length));
  Tensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const std::vector<std::size_t> offsets = entry.at("data_offsets");
    tensors[name] = {entry.at("dtype"), entry.at("shape"),
                     file.substr(sizeof length + length + offsets[0], offsets[1] - offsets[0])};
  }
  return tensors;
}

std::string DumpTensors(const Tensors& tensors) {
  Json header;
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    header[name] = {{"dtype", tensor.dtype},
                    {"shape", tensor.shape},
                    {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
    data += tensor.bytes;
  }
  const std::string text = header.dump();
  const std::uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text + data;
}

}  // namespace

std::filesystem::path DrafterFixture(std::string_view name) { return Fixture("drafters") / name; }

Reference ReadReference(std::string_view name, std::string_view file) {
  const Json json = ParseJson(ReadTextFile(DrafterFixture(name) / file));
  Reference reference{json.at("target"), json.at("k"), json.at("prompt"), json.at("sample_ids")};
  reference.tokens.push_back(json.at("first_token"));
  for (const Json& round : json.at("rounds")) {
    reference.rounds.push_back(
        {round.at("drafts"), round.at("max_logits"), round.at("sample_logits"),
         round.at("accepted"), round.at("committed"), round.value("candidates", Json::array()),
         round.value("candidate_logits", Json::array()), round.value("states", Json::array()),
         round.value("confidences", Json::array())});
  }
  const Json targets = json.value("acceptance", Json::object());
  for (const auto& [target, runs] : targets.items()) {
    Reference::Acceptance& acceptance = reference.acceptance[target];
    acceptance.mean_length = runs.at("mean_length");
    for (const Json& run : runs.at("cases")) {
      acceptance.prompts.push_back(run.at("prompt"));
      acceptance.outputs.push_back(run.at("output"));
    }
  }
  return reference;
}

EditedFixture::EditedFixture(std::string_view name, std::string_view config_patch,
                             const std::function<void(Tensors&)>& edit_tensors) {
  std::filesystem::copy(DrafterFixture(name), path());
  Json config = ParseJson(ReadTextFile(path() / "config.json"));
  config.merge_patch(ParseJson(config_patch));
  folder_.Write("config.json", config.dump());
  if (!edit_tensors) return;
  Tensors tensors = ReadTensors(path() / kWeights);
  edit_tensors(tensors);
  folder_.Write(kWeights, DumpTensors(tensors));
}

void EditedFixture::SwapTokens(int first, int second) const {
  Json tokenizer = ParseJson(ReadTextFile(path() / "tokenizer.json"));
  for (Json& id : tokenizer.at("model").at("vocab")) {
    if (id == first || id == second) id = first + second - id.get<int>();
  }
  folder_.Write("tokenizer.json", tokenizer.dump());
}

}  // namespace lockstep::test
