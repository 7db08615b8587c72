// Targets for the files of a checkpoint.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <utility>

#include "base/check.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "checkpoint/checkpoint_folder.h"
#include "checkpoint/generation_config.h"
#include "checkpoint/mistral/mistral_checkpoint.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/torch/torch_file.h"
#include "checkpoint/torch/zip_archive.h"
#include "fuzz/targets.h"
#include "models/registry.h"
#include "support/environment.h"
#include "text/chat_template.h"
#include "text/tekken.h"
#include "text/tiktoken.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"
#include "text/utf8.h"
#include "text/vocab_and_merges.h"

namespace lockstep::fuzz {
namespace {

const Json& Snippets() {
  static const Json snippets = ReadJsonFile(test::Fixture("templates/snippets.json"));
  return snippets;
}

// Returns whether `read` got by without a ConfigError.
template <typename Read>
bool Reads(const Read& read) try {
  read();
  return true;
} catch (const ConfigError&) {
  return false;
}

void RoundTrip(const Tokenizer& tokenizer) {
  // With every kind of character that a step treats apart, and with the seeds' added tokens.
  constexpr std::string_view kText =
      " ab abab\t12<s> solo a<left> <right> b\r\ncafe\u0301\u0323 \u1100\u1161\u11A7 ▁😀's  ";
  std::vector<TokenId> tokens;
  try {
    tokens = tokenizer.Encode(std::string(kText) + std::string(300, 'a'), true);
  } catch (const Error&) {
    return;  // Its pattern backtracks too much.
  }
  for (const TokenId token : tokens) {
    CHECK(ToIndex(token) >= 0 && ToIndex(token) < tokenizer.vocabulary().size(),
          "token {} is not in the vocabulary", ToIndex(token));
  }
  CHECK(IsUtf8(tokenizer.Decode(tokens, false)), "the decoded text is not UTF-8");
}

bool ReadsMerges(std::string_view merges) {
  static const test::TempDir folder;
  folder.Write(kVocabFile, R"({"a": 0, "b": 1, "ab": 2, "aa": 3, "abab": 4})");
  folder.Write(kMergesFile, merges);
  return Reads([] {
    RoundTrip(*LoadVocabAndMerges(folder.path(), {.chosen_class = TokenizerClass::kGpt2}));
  });
}

// The sanitizer does not watch mapped files, so this does.
bool ReadsTensors(std::vector<StoredTensor> (*list)(const MappedFile&), std::string_view bytes) {
  static const test::TempDir folder;
  const MappedFile file(folder.Write("weights", bytes));
  return Reads([&] {
    for (const StoredTensor& tensor : list(file)) {
      const std::size_t offset = tensor.bytes.data() - file.bytes().data();
      CHECK(offset <= bytes.size() && tensor.bytes.size() <= bytes.size() - offset,
            "tensor {} lies outside its file", tensor.name);
      double elements = 1;
      for (const std::int64_t extent : tensor.shape) {
        elements = extent == 0 ? 0 : elements * static_cast<double>(extent);
      }
      const auto size = static_cast<double>(tensor.bytes.size());
      CHECK(2 * size >= elements && size <= 8 * elements, "tensor {} has a wrong size",
            tensor.name);
    }
  });
}

std::string LittleEndian(std::uint64_t number, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&number), bytes};
}

// An archive with the storages of the fixtures, so that a pickle may grow and shrink.
std::string Zip(std::string_view pickle) {
  std::vector<std::pair<std::string, std::string>> members{{"a/data.pkl", std::string(pickle)}};
  for (const int size : {48, 4, 2, 16, 3}) {
    members.emplace_back(fmt::format("a/data/{}", members.size() - 1), std::string(size, 'x'));
  }
  const auto zeros = [](std::size_t count) { return std::string(count, '\0'); };
  std::string archive;
  std::string directory;
  for (const auto& [name, content] : members) {
    const std::string size = LittleEndian(content.size(), 4);
    directory +=
        fmt::format("PK\1\2{}{}{}{}{}{}{}", zeros(16), size, size, LittleEndian(name.size(), 2),
                    zeros(12), LittleEndian(archive.size(), 4), name);
    archive += fmt::format("PK\3\4{}{}", zeros(26), content);
  }
  return fmt::format("{}{}PK\5\6{}{}{}{}{}", archive, directory, zeros(6),
                     LittleEndian(members.size(), 2), zeros(4), LittleEndian(archive.size(), 4),
                     zeros(2));
}

}  // namespace

bool Templates(std::string_view input) try {
  const std::string text = ChatTemplate(input).Render(Snippets().at("variables"));
  CHECK(IsUtf8(text), "the rendered text is not UTF-8");
  return true;
} catch (const Error&) {
  return false;
}

Seeds TemplateSeeds() {
  Seeds seeds = ListedSeeds("templates");
  for (const Json& snippet : Snippets().at("cases")) {
    if (snippet.at("text").is_string()) seeds.push_back(snippet.at("source").get<std::string>());
  }
  return seeds;
}

bool Tokenizers(std::string_view input) {
  if (input.starts_with("#version")) return ReadsMerges(input);
  static const test::TempDir folder;
  static const bool linked = [] {
    for (const char* name :
         {"tokenizer_config.json", "special_tokens_map.json", "chat_template.json"}) {
      std::filesystem::create_symlink("tokenizer.json", folder.path() / name);
    }
    return true;
  }();
  const std::filesystem::path file = folder.Write("tokenizer.json", input);
  if (input.find("\"model\"") != std::string_view::npos) {
    return Reads([&] { RoundTrip(Tokenizer(file)); });
  }
  return linked && Reads([] {
           RoundTrip(Tokenizer(test::Fixture("tokenizer/single_unknown.json"),
                               ReadTokenizerConfig(folder.path())));
         });
}

Seeds TokenizerSeeds() {
  Seeds seeds = ListedSeeds("tokenizers");
  seeds.emplace_back("#version: 0.2\na b\r\na a\n\nab ab");
  seeds.emplace_back(R"(
      {"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Strip"},
      {"type": "Replace", "pattern": {"Regex": "^|a*$"}, "content": "b"},
      {"type": "Precompiled", "precompiled_charsmap": "CAAAAAAAAAABAQAAYQA="}]},
      "pre_tokenizer": {"type": "Punctuation", "behavior": "MergedWithNext"},
      "decoder": {"type": "Metaspace", "replacement": "▁"}, "model": {"type": "Unigram",
      "unk_id": 0, "byte_fallback": true, "vocab": [["<s>", 0], ["a", -1], ["b", -2.5], ["ab",
      -3], ["<0x20>", 0]]}})");
  seeds.emplace_back(R"(
      {"normalizer": {"type": "BertNormalizer"}, "pre_tokenizer": {"type": "BertPreTokenizer"},
      "decoder": {"type": "WordPiece", "prefix": "##"}, "model": {"type": "WordPiece",
      "unk_token": "?", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9,
      "vocab": {"?": 0, "a": 1, "##b": 2, "##ab": 3}}})");
  seeds.emplace_back(R"(
      {"pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "Removed"},
      "model": {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "ab": 1}}})");
  return seeds;
}

bool Configs(std::string_view input) {
  static const test::TempDir folder;
  folder.Write("config.json", input);
  folder.Write("generation_config.json", input);
  return Reads([] {
    const CheckpointFolder checkpoint(folder.path());
    const Architecture architecture = ReadArchitecture(checkpoint);
    CHECK(architecture.blueprint.hidden() > 0, "the model has no width");
    for (const char* module : {"lm_head", "model.language_model.layers.0.mlp.experts.1.up_proj"}) {
      architecture.quantization.EncodingOf(module);
    }
    ReadGenerationDefaults(checkpoint);
    ReadEosTokens(checkpoint);
  });
}

Seeds ConfigSeeds() {
  Seeds seeds;
  for (const char* kind : {"models", "formats"}) {
    for (const auto& model : std::filesystem::directory_iterator(test::Fixture(kind))) {
      const std::filesystem::path file = model.path() / "config.json";
      if (std::filesystem::exists(file)) seeds.push_back(DumpJson(ReadJsonFile(file)));
    }
  }
  seeds.push_back(R"({"idle": [NaN, -Infinity, "\"Infinity"], )" + seeds.front().substr(1));
  return seeds;
}

bool Ranks(std::string_view input) {
  static const test::TempDir folder;
  TokenizerConfig config{.tokenizer_class = "TikTokenTokenizer"};
  return Reads([&] {
    const std::filesystem::path file = folder.Write(kTiktokenFile, input);
    RoundTrip(*(input.starts_with('{') ? LoadTekken(file, config)
                                       : LoadTiktokenModel(folder.path(), config)));
  });
}

Seeds RankSeeds() {
  const std::filesystem::path folder = test::Fixture("tokenizer/tiktoken");
  return {ReadTextFile(folder / kTekkenFile), ReadTextFile(folder / kTiktokenFile)};
}

bool Params(std::string_view input) {
  static const test::TempDir folder;
  folder.Write(kParamsFile, input);
  return Reads([] {
    const Architecture architecture = ReadArchitecture(MistralCheckpoint(folder.path()));
    CHECK(architecture.blueprint.hidden() > 0, "the model has no width");
  });
}

Seeds ParamSeeds() {
  Json params = ReadJsonFile(test::Fixture("models/mistral3") / kParamsFile);
  Seeds seeds{DumpJson(params)};
  params.update(ParseJson(R"({"sliding_window": [null, 8], "quantization": {"qformat_weight":
      "fp8_e4m3", "qscheme_weight": "BLOCK", "block_size_out": 128, "block_size_in": 128}})"));
  seeds.push_back(DumpJson(params));
  return seeds;
}

bool Safetensors(std::string_view input) {
  if (input.find("weight_map") != std::string_view::npos) {
    static const test::TempDir folder;
    folder.Write("shard", "");
    folder.Write("model.safetensors.index.json", input);
    return Reads([] { FindWeightFiles(folder.path()); });
  }
  if (!input.starts_with('{')) return ReadsTensors(ListTensors, input);
  return ReadsTensors(ListTensors,
                      LittleEndian(input.size(), 8).append(input).append(std::string(64, 'x')));
}

Seeds SafetensorsSeeds() {
  Seeds seeds = ListedSeeds("safetensors");
  seeds.push_back(LittleEndian(seeds[0].size(), 8) + seeds[0] + std::string(64, 'x'));
  return seeds;
}

bool Pickles(std::string_view input) {
  const std::string archive = input.starts_with("PK") ? std::string(input) : Zip(input);
  const auto labelled = [](const MappedFile& file) {
    return std::vector{ReadLabelledTensor(file, "embedding", "mask_token_id").tensor};
  };
  const bool has_one = ReadsTensors(labelled, archive);
  return ReadsTensors(ListTorchTensors, archive) || has_one;
}

Seeds PickleSeeds() {
  Seeds seeds;
  for (const auto& file : std::filesystem::directory_iterator(test::Fixture("formats/torch"))) {
    const std::string archive = ReadTextFile(file);
    seeds.push_back(archive);
    for (const auto& [name, content] : ListZipMembers(archive)) {
      if (name.ends_with("/data.pkl")) seeds.emplace_back(content);
    }
  }
  seeds.push_back(ReadTextFile(test::Fixture("drafters/dflash_sinks/mask_embedding.pt")));
  return seeds;
}

}  // namespace lockstep::fuzz
