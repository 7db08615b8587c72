#include "text/vocab_and_merges.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/lines.h"
#include "text/bpe/json_field.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

Json ReadMergesFile(const std::filesystem::path& file) {
  const std::string text = ReadTextFile(file);
  // Even a tokenizer without merges has the line that gives the version.
  if (Trimmed(text).empty()) throw ConfigError("{} is empty. Fetch it again.", file.string());
  Json merges = Json::array();
  int number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = Trimmed(TakeLine(rest));
    ++number;
    if (line.empty() || line.starts_with("#version")) continue;
    if (std::ranges::count(line, ' ') != 1) {
      throw ConfigError(
          "{}, line {}: \"{:.80}\" must be two tokens and a space. Correct the file, or fetch it "
          "again.",
          file.string(), number, line);
    }
    merges.push_back(line);
  }
  return merges;
}

// What the class would save as tokenizer.json. ApplyTokenizerClass completes it.
Json DefineByteLevel(const std::filesystem::path& folder, const TokenizerConfig& config) {
  Json definition = {{"decoder", {{"type", "ByteLevel"}}}};
  if (config.chosen_class == TokenizerClass::kGpt2) {
    definition["pre_tokenizer"] = {{"type", "ByteLevel"}};
  }
  if (config.tokenizer_class.starts_with("GPTNeoX")) definition["normalizer"] = {{"type", "NFC"}};
  definition["model"]["vocab"] = ReadJsonFile(folder / kVocabFile);
  definition["model"]["merges"] = ReadMergesFile(folder / kMergesFile);
  return definition;
}

// The token with `role`, if the config asks for it around every text, and otherwise nothing.
std::string FramingToken(const std::filesystem::path& folder, const TokenizerConfig& config,
                         const std::string& role) {
  const std::filesystem::path file = folder / "tokenizer_config.json";
  if (!config.files.contains(file) || !config.special_tokens.contains(role)) return "";
  bool is_added = false;
  bpe::JsonField::Read(file,
                       [&](const auto& root) { is_added = root["add_" + role].BoolOr(false); });
  return is_added ? config.special_tokens.at(role) : "";
}

Json DefineFrame(const std::string& before, const std::string& after, const Tokenizer& tokenizer) {
  Json frame = {{"type", "TemplateProcessing"}};
  const auto add = [&](const std::string& spelling) {
    if (spelling.empty()) return;
    frame["single"].push_back({{"SpecialToken", {{"id", spelling}}}});
    frame["special_tokens"][spelling]["ids"] = Json::array({tokenizer.Find(spelling).value()});
  };
  add(before);
  frame["single"].push_back({{"Sequence", {{"id", "A"}}}});
  add(after);
  return frame;
}

}  // namespace

// A dangling link counts, so that a damaged cache gives an error and not another tokenizer.
bool UsesVocabAndMerges(const std::filesystem::path& folder) {
  std::error_code absent;
  return exists(symlink_status(folder / kVocabFile, absent)) &&
         !exists(symlink_status(folder / "tokenizer.json", absent));
}

std::unique_ptr<const Tokenizer> LoadVocabAndMerges(const std::filesystem::path& folder,
                                                    const TokenizerConfig& config) {
  const std::string origin = fmt::format("{} with {}", (folder / kVocabFile).string(), kMergesFile);
  if (config.chosen_class == TokenizerClass::kAsSaved) {
    throw ConfigError(
        "{} does not say how to split text. Set \"tokenizer_class\" in tokenizer_config.json to "
        "GPT2Tokenizer, GPTNeoXTokenizer or Qwen2Tokenizer, or add a tokenizer.json.",
        origin);
  }
  Json definition = DefineByteLevel(folder, config);
  const std::string before = FramingToken(folder, config, "bos_token");
  const std::string after = FramingToken(folder, config, "eos_token");
  if (!before.empty() || !after.empty()) {
    // The config may add these tokens, so only a whole tokenizer knows their ids.
    definition["post_processor"] =
        DefineFrame(before, after, Tokenizer(definition, origin, config));
  }
  return std::make_unique<Tokenizer>(std::move(definition), origin, config);
}

}  // namespace lockstep
