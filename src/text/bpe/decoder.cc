#include "text/bpe/decoder.h"

#include <charconv>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/bpe/byte_level.h"
#include "text/bpe/replacement.h"

namespace lockstep::bpe {
namespace {

struct Decoder {
  bool byte_level = false;
  std::optional<Replacement> replacement;
  bool byte_fallback = false;
  bool strips_first_space = false;
};

bool ReadStrip(const JsonField& step) {
  step.AllowOnly({"type", "content", "start", "stop"});
  if (step["content"].RequiredString() != " ") step["content"].Unsupported();
  if (!step["stop"].IsZero()) step["stop"].Unsupported();
  const int count = step["start"].IntBelow(std::numeric_limits<int>::max());
  if (count > 1) step["start"].Unsupported();
  return count == 1;
}

Decoder ReadDecoder(const JsonField& stage) {
  const std::vector<JsonField> steps = StepsOf(stage, "decoders");
  if (steps.empty()) stage.Unsupported();
  auto next = steps.begin();
  const auto take = [&](std::string_view type) {
    return next != steps.end() && (*next)["type"].RequiredString() == type ? &*next++ : nullptr;
  };

  Decoder decoder;
  if (const JsonField* byte_level = take("ByteLevel")) {
    byte_level->AllowOnly({"type", "add_prefix_space", "trim_offsets", "use_regex"});
    decoder.byte_level = true;
  } else {
    if (const JsonField* step = take("Replace")) decoder.replacement = Replacement::Read(*step);
    if (const JsonField* step = take("ByteFallback")) {
      step->AllowOnly({"type"});
      decoder.byte_fallback = true;
    }
    // Before Fuse, Strip would act on every token.
    if (const JsonField* fuse = take("Fuse")) {
      fuse->AllowOnly({"type"});
      if (const JsonField* step = take("Strip")) decoder.strips_first_space = ReadStrip(*step);
    }
  }
  if (next != steps.end()) (*next)["type"].Unsupported();
  return decoder;
}

std::string BytesOf(std::string_view spelling, const Decoder& decoder) {
  if (decoder.byte_level) return UnspellBytes(spelling).value_or(std::string(spelling));
  std::string text = decoder.replacement ? (*decoder.replacement)(spelling) : std::string(spelling);
  if (decoder.byte_fallback && text.size() == 6 && text.starts_with("<0x") && text[5] == '>') {
    unsigned char byte = 0;
    if (std::from_chars(&text[3], &text[5], byte, 16).ptr == &text[5]) {
      text.assign(1, static_cast<char>(byte));
    }
  }
  return text;
}

}  // namespace

Vocabulary DecodeVocabulary(const JsonField& stage, const Spellings& spellings,
                            std::span<const AddedToken> added) {
  const Decoder decoder = ReadDecoder(stage);
  std::vector<Vocabulary::Entry> entries(spellings.size());
  for (int id = 0; id < spellings.size(); ++id) {
    entries[id].bytes = BytesOf(spellings.Of(TokenId{id}), decoder);
  }
  for (const AddedToken& token : added) {
    entries[ToIndex(token.id)] = {BytesOf(token.content, decoder), token.special};
  }
  return Vocabulary(std::move(entries), decoder.strips_first_space);
}

}  // namespace lockstep::bpe
