#include "protocol/dialects/registry.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "base/error.h"

namespace lockstep {
namespace {

// Detection tries these in order, so a markup stands before any that its text contains.
constexpr std::array kCallMarkups{
    &HarmonyCalls, &QwenXmlCalls, &HermesCalls, &LlamaJsonCalls, &PythonicCalls,
};

constexpr std::array kReasoningMarkups{
    &DeepSeekR1Reasoning,
    &HarmonyReasoning,
    &Qwen3Reasoning,
};

constexpr std::array kPromptWriters{&HarmonyPrompts};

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
  return fmt::format("{}", fmt::join(names, ", "));
}

template <typename Kind>
const Kind& FindByName(const std::vector<const Kind*>& markups, std::string_view name) {
  for (const Kind* markup : markups) {
    if (std::ranges::count(markup->info().names, name) > 0) return *markup;
  }
  throw Error("\"{}\" is not supported. Choose from {}.", name, ParserNames(markups));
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

const CallMarkup* DetectCallMarkup(std::string_view prompt) {
  for (const auto get : kCallMarkups) {
    if (get().IsShownIn(prompt)) return &get();
  }
  return nullptr;
}

const PromptWriter* FindPromptWriter(const TokenizerConfig& config, const Tokenizer* tokenizer,
                                     const CallMarkup* templated) {
  for (const auto get : kPromptWriters) {
    if (get().Suits(config, tokenizer, templated)) return &get();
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
