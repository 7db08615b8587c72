#include "text/tiktoken.h"

#include <algorithm>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/lines.h"
#include "text/bpe/base64.h"
#include "text/bpe/byte_level.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

constexpr std::string_view kKimiPattern =
    R"([\p{Han}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// Each line has a token in Base64, and its rank.
std::vector<std::string> ReadRanksFile(const std::filesystem::path& file) {
  const std::string text = ReadTextFile(file);
  std::vector<std::string> ranked;
  int number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = Trimmed(TakeLine(rest));
    ++number;
    if (line.empty()) continue;
    const std::string_view token = line.substr(0, line.find(' '));
    std::string bytes = bpe::DecodeBase64(token);
    if (bytes.empty() || line.substr(token.size()) != fmt::format(" {}", ranked.size())) {
      throw ConfigError(
          "{}, line {}: \"{:.80}\" must be a token in Base64, a space and the rank {}. Fetch the "
          "file again.",
          file.string(), number, line, ranked.size());
    }
    ranked.push_back(std::move(bytes));
  }
  return ranked;
}

Json DefineSpecialToken(int id, const std::string& content) {
  return {{"id", id}, {"content", content}, {"special", true}};
}

}  // namespace

Json DefineTiktoken(std::string_view pattern, std::span<const std::string> leading,
                    std::span<const std::string> ranked, const std::string& origin) {
  // Deriving a token's merges takes time that grows with the square of its length.
  constexpr std::size_t kMaxTokenBytes = 4096;
  Json::object_t vocab;
  vocab.reserve(leading.size() + ranked.size());
  std::unordered_set<std::string> seen;
  const auto add = [&](const std::string& spelling) {
    if (!seen.insert(spelling).second) {
      throw ConfigError("{} has the token \"{:.80}\" twice. Fetch it again.", origin, spelling);
    }
    vocab.emplace_back(spelling, Count(vocab));
  };
  Json added = Json::array();
  for (const std::string& special : leading) {
    added.push_back(DefineSpecialToken(Count(vocab), special));
    add(special);
  }
  for (const std::string& bytes : ranked) {
    if (bytes.size() > kMaxTokenBytes) {
      throw ConfigError("{} has a token of {} bytes, and at most {} are supported.", origin,
                        bytes.size(), kMaxTokenBytes);
    }
    add(bpe::SpellBytes(bytes));
  }
  if (std::ranges::count(ranked, std::size_t{1}, &std::string::size) != 256) {
    throw ConfigError("{} lacks a token for some of the 256 bytes. Fetch it again.", origin);
  }

  const Json words = {{"type", "Split"},
                      {"pattern", {{"Regex", pattern}}},
                      {"behavior", "Removed"},
                      {"invert", true}};
  const Json bytes = {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", false}};
  Json definition = {
      {"added_tokens", std::move(added)},
      {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", Json::array({words, bytes})}}},
      {"decoder", {{"type", "ByteLevel"}}},
      {"post_processor", nullptr},
      {"model", {{"type", "BPE"}, {"ignore_merges", true}, {"first_ranked", Count(leading)}}}};
  definition["model"]["vocab"] = std::move(vocab);
  return definition;
}

std::unique_ptr<const Tokenizer> LoadTiktokenModel(const std::filesystem::path& folder,
                                                   const TokenizerConfig& config) {
  constexpr int kReservedTokens = 256;
  const std::string origin = folder / kTiktokenFile;
  if (config.tokenizer_class != "TikTokenTokenizer") {
    throw ConfigError(
        "{} does not say how to split text. Only Kimi's pattern is known, for which "
        "\"tokenizer_class\" in tokenizer_config.json is TikTokenTokenizer. For another, add a "
        "tokenizer.json.",
        origin);
  }
  const std::vector<std::string> ranked = ReadRanksFile(origin);
  Json definition = DefineTiktoken(kKimiPattern, {}, ranked, origin);
  // The config names some of the ids that follow the ranks, and decides which are special.
  for (int id = Count(ranked); id < Count(ranked) + kReservedTokens; ++id) {
    const auto named = config.numbered_tokens.find(id);
    definition["added_tokens"].push_back(DefineSpecialToken(
        id, named != config.numbered_tokens.end() ? named->second.content
                                                  : fmt::format("<|reserved_token_{}|>", id)));
  }
  return std::make_unique<Tokenizer>(std::move(definition), origin, config);
}

}  // namespace lockstep
