#include "text/bpe/normalizer.h"

#include <array>
#include <utility>

#include <utf8proc.h>

#include "base/error.h"
#include "text/bpe/byte_level.h"
#include "text/bpe/character_map.h"
#include "text/bpe/regex.h"
#include "text/bpe/replacement.h"
#include "text/bpe/rewriter.h"
#include "text/bpe/unicode_forms.h"
#include "text/utf8.h"

namespace lockstep::bpe {
namespace {

using NormalizerStep = Normalizer::Step;

// Replaces each match with what `rewrite` makes of it.
NormalizerStep RewriteMatches(const Regex& regex,
                              const std::function<std::string(std::string_view)>& rewrite) {
  return [regex, rewrite](std::string_view text, std::span<std::size_t> offsets) {
    Rewriter rewriter(text, offsets);
    regex.FindAll(text, [&](std::string_view match) { rewriter.Replace(match, rewrite(match)); });
    return std::move(rewriter).Finish();
  };
}

NormalizerStep ReplaceMatches(const Regex& regex, const std::string& content) {
  return RewriteMatches(regex, [content](std::string_view) { return content; });
}

std::string PrependStep(std::string_view prefix, std::string_view text,
                        std::span<std::size_t> offsets) {
  if (text.empty()) return "";
  for (std::size_t& offset : offsets) offset += prefix.size();
  return std::string(prefix).append(text);
}

// Without regard to its neighbours, as in the tokenizers library: a final sigma stays a sigma.
std::string LowercaseCharacter(std::string_view character) {
  if (character == "\u0130") return "i\u0307";  // The one letter that becomes two.
  const auto upper = static_cast<utf8proc_int32_t>(ScanUtf8(character).code_point);
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(utf8proc_tolower(upper), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

NormalizerStep LowercaseStep() {
  return RewriteMatches(Regex(R"([\p{Lu}\p{Lt}\p{Nl}\p{So}])"), LowercaseCharacter);
}

void AddStripSteps(const JsonField& step, std::vector<NormalizerStep>& steps) {
  step.AllowOnly({"type", "strip_left", "strip_right"});
  if (step["strip_left"].BoolOr(true)) steps.push_back(ReplaceMatches(Regex(R"(\A\s+)"), ""));
  if (step["strip_right"].BoolOr(true)) {
    steps.push_back(ReplaceMatches(Regex(R"((?<!\s)\s++\z)"), ""));
  }
}

void AddNmtSteps(std::vector<NormalizerStep>& steps) {
  steps.push_back(ReplaceMatches(Regex("[\x01-\x08\x0B\x0E-\x1F\x7F\u008F\u009F]"), ""));
  steps.push_back(
      ReplaceMatches(Regex("[\t\n\f\r\u1680\u200B-\u200F\u2028\u2029\u2581\uFEFF\uFFFD]"), " "));
}

void AddBertSteps(const JsonField& step, std::vector<NormalizerStep>& steps) {
  step.AllowOnly({"type", "clean_text", "handle_chinese_chars", "strip_accents", "lowercase"});
  if (step["clean_text"].BoolOr(true)) {
    steps.push_back(ReplaceMatches(Regex("(?![\t\n\r])[\\p{Cc}\\p{Cf}\\p{Co}\uFFFD]"), ""));
    steps.push_back(ReplaceMatches(Regex(R"(\s)"), " "));
  }
  if (step["handle_chinese_chars"].BoolOr(true)) {
    const Regex ideograph(
        "[\u3400-\u4DBF\u4E00-\u9FFF\uF900-\uFAFF\U00020000-\U0002A6DF\U0002A700-\U0002B81F"
        "\U0002B920-\U0002CEAF\U0002F800-\U0002FA1F]");
    steps.push_back(RewriteMatches(
        ideograph, [](std::string_view match) { return " " + std::string(match) + " "; }));
  }
  const bool lowercase = step["lowercase"].BoolOr(true);
  if (step["strip_accents"].BoolOr(lowercase)) {
    steps.emplace_back(UnicodeForm{.composed = false});
    steps.push_back(ReplaceMatches(Regex(R"(\p{Mn})"), ""));
  }
  if (lowercase) steps.push_back(LowercaseStep());
}

}  // namespace

Normalizer::Normalizer(const JsonField& stage) {
  for (const JsonField& step : StepsOf(stage, "normalizers")) AddSteps(step);
}

void Normalizer::AddSteps(const JsonField& step) {
  const std::string& type = step["type"].RequiredString();
  if (type == "Strip") return AddStripSteps(step, steps_);
  if (type == "BertNormalizer") return AddBertSteps(step, steps_);
  if (type == "Prepend") {
    step.AllowOnly({"type", "prepend"});
    steps_.emplace_back(std::bind_front(PrependStep, ReadCharacter(step["prepend"])));
  } else if (type == "Replace") {
    // A longer replacement could make a text grow by any factor.
    step.AllowOnly({"type", "pattern", "content"});
    const JsonField content = step["content"];
    steps_.push_back(ReplaceMatches(Regex::Read(step["pattern"]), content.RequiredString().empty()
                                                                      ? ""
                                                                      : ReadCharacter(content)));
  } else if (type == "Precompiled") {
    step.AllowOnly({"type", "precompiled_charsmap"});
    steps_.emplace_back(CharacterMap(step["precompiled_charsmap"]));
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    steps_.emplace_back(UnicodeForm{.compatible = type[2] == 'K', .composed = type.back() == 'C'});
  } else if (type == "Lowercase") {
    steps_.push_back(LowercaseStep());
  } else if (type == "StripAccents") {
    steps_.push_back(ReplaceMatches(Regex(R"(\p{M})"), ""));
  } else if (type == "Nmt") {
    AddNmtSteps(steps_);
  } else if (type == "ByteLevel") {
    steps_.push_back(RewriteMatches(Regex("[^!-~]"), SpellBytes));
  } else {
    step["type"].Unsupported();
  }
}

std::string Normalizer::Apply(std::string_view text, std::span<std::size_t> offsets) const {
  std::string result(text);
  // Steps multiply their growth. That of NFKD, which is the greatest in use, is elevenfold.
  constexpr std::size_t kMaxGrowth = 32;
  for (const Step& step : steps_) {
    result = step(result, offsets);
    if (result.size() > kMaxGrowth * (text.size() + 1)) {
      throw Error(
          "The tokenizer's normalizer makes this text over {} times as long. Correct "
          "\"normalizer\" in tokenizer.json.",
          kMaxGrowth);
    }
  }
  return result;
}

}  // namespace lockstep::bpe
