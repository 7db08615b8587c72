#include "text/tokenizer_class.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"

namespace lockstep {
namespace {

using enum TokenizerClass;

constexpr std::string_view kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
// This pattern keeps combining marks with their letters.
constexpr std::string_view kQwen35Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

bool IsAmong(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// Whether the JSON text `json` holds the string `text`.
bool HasString(std::string_view json, std::string_view text) {
  return json.find(DumpJson(Json(text))) != std::string_view::npos;
}

// These functions name a class without its "Tokenizer" and "Fast".
std::string_view ShortName(std::string_view name) {
  for (const std::string_view suffix : {"Fast", "Tokenizer"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  return name;
}

std::string_view ClassOfFamily(std::string_view model_type) {
  if (model_type.starts_with("qwen3_5") || model_type.starts_with("qwen4")) return "Qwen3_5";
  return model_type.starts_with("qwen2") || model_type.starts_with("qwen3") ? "Qwen2" : "";
}

bool IsGenericClass(std::string_view name) {
  return IsAmong(name, {"PreTrained", "TokenizersBackend"});
}

// The classes for bytes whose stages are those that they save, but for `add_prefix_space`.
bool IsPlainByteClass(std::string_view name) {
  return IsAmong(name,
                 {"Blenderbot", "Cohere", "Deberta", "Luke", "MarkupLM", "Roberta", "Whisper"});
}

std::string_view ClassToLoad(const TokenizerClues& clues) {
  const std::string_view type = clues.model_type;
  // A generic class beside stages that are not Qwen's marks a model with a tokenizer of its own.
  // Beside Qwen's, it may be a copy that was saved with the pattern of the wrong generation.
  if (IsGenericClass(ShortName(clues.class_name)) && !clues.has_qwen_pattern) return "";
  const bool distrusts_name =
      !clues.has_own_code &&
      IsAmong(type, {"qwen2", "qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text", "qwen4_exp"});
  if (distrusts_name || clues.class_name.empty()) return ClassOfFamily(type);
  if (IsAmong(type, {"mistral", "mistral3", "ministral", "ministral3", "mixtral"})) return "";
  // transformers takes these families' files as they are, whatever class they name.
  if (!clues.has_own_code &&
      IsAmong(type, {"glm4_moe", "glm4_moe_lite", "granite", "granitemoehybrid", "kimi_k25",
                     "minimax_m2", "phi3"})) {
    return "";
  }
  return ShortName(clues.class_name);
}

// Warns if the saved pre-tokenizer lacks `sign`, by which that of the class `name` is known. Older
// files have none.
void WarnOfOtherSplit(std::string_view name, std::string_view sign, const Json& saved) {
  if (saved.is_null() || HasString(DumpJson(saved), sign)) return;
  LogWarning(
      "As in transformers, {}'s pre-tokenizer replaces a different one in tokenizer.json. If the "
      "model was trained with that file's, give --tokenizer a copy of the tokenizer's files, "
      R"(without config.json and with "tokenizer_class" set to "TokenizersBackend".)",
      name);
}

void UseQwenStages(std::string_view pattern, bool add_prefix_space, Json& tokenizer) {
  WarnOfOtherSplit("Qwen", pattern, tokenizer["pre_tokenizer"]);
  const Json split = {
      {"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}};
  const Json bytes = {
      {"type", "ByteLevel"}, {"add_prefix_space", add_prefix_space}, {"use_regex", false}};
  tokenizer["normalizer"] = {{"type", "NFC"}};
  tokenizer["pre_tokenizer"] = {{"type", "Sequence"},
                                {"pretokenizers", Json::array({split, bytes})}};
  tokenizer["decoder"] = {{"type", "ByteLevel"}};
}

void UseLlamaStages(bool add_prefix_space, bool legacy, Json& tokenizer) {
  WarnOfOtherSplit("Llama", "Metaspace", tokenizer["pre_tokenizer"]);
  const char* scheme = legacy ? "always" : "first";
  tokenizer["normalizer"] = nullptr;
  tokenizer["pre_tokenizer"] = {{"type", "Metaspace"},
                                {"replacement", "▁"},
                                {"prepend_scheme", add_prefix_space ? scheme : "never"},
                                {"split", false}};
  Json steps = Json::array();
  steps.push_back({{"type", "Replace"}, {"pattern", {{"String", "▁"}}}, {"content", " "}});
  steps.push_back({{"type", "ByteFallback"}});
  steps.push_back({{"type", "Fuse"}});
  if (add_prefix_space) {
    steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1U}, {"stop", 0U}});
  }
  tokenizer["decoder"] = {{"type", "Sequence"}, {"decoders", std::move(steps)}};
}

void UsePlainMerges(bool byte_fallback, Json& model) {
  for (const char* key : {"dropout", "unk_token", "ignore_merges"}) {
    if (model.contains(key)) model[key] = nullptr;
  }
  model["byte_fallback"] = byte_fallback;
}

// GPT-2's class would also drop every other step, such as the one by which SmolLM2 isolates digits.
// The model was trained with those, so they stay.
void SetPrefixSpace(bool add_prefix_space, Json& stage) {
  if (!stage.is_object()) return;
  if (stage.contains("type") && stage["type"] == "ByteLevel") {
    stage["add_prefix_space"] = add_prefix_space;
  }
  if (!stage.contains("pretokenizers")) return;
  for (Json& step : stage["pretokenizers"]) SetPrefixSpace(add_prefix_space, step);
}

// A class adds the tokens of `added_tokens_decoder` anew, so that may give an id another spelling.
void RespellAddedTokens(const TokenizerConfig& config, Json& tokenizer) {
  if (!config.has_added_tokens_decoder || !tokenizer.contains("added_tokens")) return;
  const Json& model = tokenizer["model"];
  for (Json& token : tokenizer["added_tokens"]) {
    if (!token.contains("id") || !token.contains("content")) continue;
    if (!token["id"].is_number_integer() || !token["content"].is_string()) continue;
    const auto declared = config.numbered_tokens.find(token["id"].get<int>());
    const auto saved = token["content"].get<std::string>();
    if (declared == config.numbered_tokens.end() || declared->second.content == saved) continue;
    if (model.contains("vocab") && model["vocab"].contains(saved)) continue;
    token["content"] = declared->second.content;
  }
}

}  // namespace

void TokenizerClues::ReadStages(std::string_view tokenizer) {
  byte_level = HasString(tokenizer, "ByteLevel");
  has_qwen_pattern = HasString(tokenizer, kQwen2Pattern) || HasString(tokenizer, kQwen35Pattern);
}

// A class that does not fit the vocabulary would spell no space, so the file is trusted over it.
TokenizerClass ChooseTokenizerClass(const TokenizerClues& clues,
                                    const std::filesystem::path& folder) {
  const std::string_view name = ClassToLoad(clues);
  if (name == "Llama" || name == "CodeLlama") return clues.byte_level ? kAsSaved : kLlama;
  if (IsAmong(name, {"GPT2", "GPTNeoX", "CodeGen"})) return clues.byte_level ? kGpt2 : kAsSaved;
  if (name == "Qwen2") return clues.byte_level ? kQwen2 : kAsSaved;
  if (name == "Qwen3_5") return clues.byte_level ? kQwen35 : kAsSaved;
  // Kimi's class is its own code, whose stages text/tiktoken.cc knows.
  if (name.empty() || IsGenericClass(name) || name == "TikToken") return kAsSaved;

  // These are the classes for BPE that rewrite text or end words in ways of their own. The others,
  // such as Gemma's, build the stages that they save, and transformers passes over an unknown name.
  const bool has_own_stages =
      IsAmong(name, {"CLIP", "Esmc", "Herbert", "Nllb", "Nougat", "OpenAIGPT", "Reformer",
                     "SeamlessM4T", "Siglip2", "Tipsv2"});
  if (!has_own_stages && !clues.has_own_code) return kAsSaved;
  throw ConfigError(
      "{}: the tokenizer class {:.80} is not supported, and its ids may differ from those of "
      "tokenizer.json. If that file is right, set \"tokenizer_class\" to \"TokenizersBackend\" in "
      "tokenizer_config.json.",
      folder.string(), clues.class_name);
}

void ApplyTokenizerClass(const TokenizerConfig& config, Json& tokenizer) {
  const TokenizerClass chosen = config.chosen_class;
  if (!tokenizer.contains("model") || !tokenizer["model"].is_object()) return;
  // The classes are for BPE, and would keep nothing of another model but its vocabulary.
  if (!tokenizer["model"].contains("merges")) return;
  if (chosen == kAsSaved) {
    if (config.add_prefix_space && IsPlainByteClass(ShortName(config.tokenizer_class))) {
      SetPrefixSpace(*config.add_prefix_space, tokenizer["pre_tokenizer"]);
    }
    return;
  }
  RespellAddedTokens(config, tokenizer);
  const bool add_prefix_space = config.add_prefix_space.value_or(chosen == kLlama);
  if (chosen == kGpt2) return SetPrefixSpace(add_prefix_space, tokenizer["pre_tokenizer"]);
  UsePlainMerges(/*byte_fallback=*/chosen == kLlama, tokenizer["model"]);
  if (chosen == kLlama) return UseLlamaStages(add_prefix_space, config.legacy, tokenizer);
  UseQwenStages(chosen == kQwen2 ? kQwen2Pattern : kQwen35Pattern, add_prefix_space, tokenizer);
}

}  // namespace lockstep
