#include "protocol/dialects/registry.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "base/error.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

// Detection tries these in order, so a markup stands before any that its text contains.
constexpr std::array kCallMarkups{
    &HarmonyCalls,    &QwenXmlCalls,      &HermesCalls,      &LlamaJsonCalls, &PythonicCalls,
    &Glm45Calls,      &Glm47Calls,        &Hy3PreviewCalls,  &Hy3Calls,       &Lfm2Calls,
    &Gemma4Calls,     &MistralListCalls,  &MistralCalls,     &KimiK2Calls,    &MiniMaxM2Calls,
    &DeepSeekV3Calls, &DeepSeekV31Calls,  &DeepSeekV32Calls, &MiniCpm5Calls,  &MuseGlimmerCalls,
    &Qwen4Calls,      &NemotronJsonCalls, &Phi4MiniCalls,    &GraniteCalls,   &SeedOssCalls,
};

constexpr std::array kReasoningMarkups{
    &DeepSeekR1Reasoning, &DeepSeekV3Reasoning, &Gemma4Reasoning,      &GlmReasoning,
    &GraniteReasoning,    &HarmonyReasoning,    &Hy3PreviewReasoning,  &Hy3Reasoning,
    &MiniMaxM2Reasoning,  &MistralReasoning,    &MistralTextReasoning, &MuseGlimmerReasoning,
    &NemotronReasoning,   &Qwen3Reasoning,      &SeedOssReasoning,
};

constexpr std::array kPromptWriters{&HarmonyPrompts, &DeepSeekV32Prompts, &MistralPrompts,
                                    &Qwen4Prompts};

template <typename Kind, std::size_t kCount>
std::vector<const Kind*> SortedById(const std::array<const Kind& (*)(), kCount>& listed) {
  std::vector<const Kind*> markups;
  markups.reserve(kCount);
  for (const auto get : listed) markups.push_back(&get());
  std::ranges::sort(markups, {}, MarkupId);
  return markups;
}

template <typename Kind>
std::string ParserNames(const std::vector<const Kind*>& markups) {
  std::vector<std::string_view> names;
  for (const Kind* markup : markups) {
    names.insert(names.end(), markup->info().names.begin(), markup->info().names.end());
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return fmt::format("{}", fmt::join(names, ", "));
}

template <typename Kind>
const Kind& FindByName(const std::vector<const Kind*>& markups, std::string_view name) {
  for (const Kind* markup : markups) {
    if (std::ranges::count(markup->info().names, name) > 0) return *markup;
  }
  throw Error("\"{}\" is not supported. Choose from {}.", name, ParserNames(markups));
}

template <typename Kind>
const Kind* FindVariant(const std::vector<const Kind*>& markups, const Kind* given,
                        const Tokenizer* tokenizer) {
  if (given == nullptr || tokenizer == nullptr) return given;
  for (const Kind* markup : markups) {
    const MarkupInfo& info = markup->info();
    if (!info.token.empty() && info.family == given->info().family && tokenizer->Find(info.token)) {
      return markup;
    }
  }
  return given;
}

}  // namespace

std::vector<const CallMarkup*> CallMarkups() { return SortedById(kCallMarkups); }
std::vector<const ReasoningMarkup*> ReasoningMarkups() { return SortedById(kReasoningMarkups); }

std::string CallParserNames() { return ParserNames(CallMarkups()); }
std::string ReasoningParserNames() { return ParserNames(ReasoningMarkups()); }

const CallMarkup& FindCallMarkup(std::string_view name) { return FindByName(CallMarkups(), name); }

const ReasoningMarkup& FindReasoningMarkup(std::string_view name) {
  return FindByName(ReasoningMarkups(), name);
}

const CallMarkup* ChooseVariant(const CallMarkup* markup, const Tokenizer* tokenizer) {
  return FindVariant(CallMarkups(), markup, tokenizer);
}

const ReasoningMarkup* ChooseVariant(const ReasoningMarkup* markup, const Tokenizer* tokenizer) {
  return FindVariant(ReasoningMarkups(), markup, tokenizer);
}

const CallMarkup* DetectCallMarkup(std::string_view prompt) {
  const ShownCall shown(prompt);
  for (const auto get : kCallMarkups) {
    if (get().IsShownIn(shown)) return &get();
  }
  return nullptr;
}

const CallMarkup* GuessCallMarkup(std::string_view source) {
  const auto is_spelt = [&](std::string_view hint) {
    return source.find(hint) != std::string_view::npos;
  };
  for (const auto get : kCallMarkups) {
    const std::vector<std::string_view>& hints = get().info().hints;
    if (!hints.empty() && std::ranges::all_of(hints, is_spelt)) return &get();
  }
  return nullptr;
}

// vLLM's glm5_next renders the model's template, as hf does.
std::vector<std::string_view> TokenizerModes() {
  std::vector<std::string_view> modes{"auto", "hf", "slow", "glm5_next"};
  for (const auto get : kPromptWriters) {
    if (!get().mode().empty()) modes.push_back(get().mode());
  }
  return modes;
}

const PromptWriter* FindPromptWriter(std::string_view mode, const TokenizerConfig& config,
                                     const Tokenizer* tokenizer, const CallMarkup* templated) {
  for (const auto get : kPromptWriters) {
    if (!mode.empty() && get().mode() == mode) return &get();
  }
  for (const auto get : kPromptWriters) {
    const bool may_suit = mode == "auto" || get().mode().empty();
    if (may_suit && get().Suits(config, tokenizer, templated)) return &get();
  }
  return nullptr;
}

std::string GuardedTags() {
  std::string text;
  const auto add = [&](const Markup& markup) {
    for (const std::string_view spelling : markup.info().guarded_tags) text += spelling;
  };
  for (const auto get : kReasoningMarkups) add(get());
  for (const auto get : kCallMarkups) add(get());
  return text;
}

}  // namespace lockstep
