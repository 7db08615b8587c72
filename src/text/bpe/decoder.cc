#include "text/bpe/decoder.h"

#include <algorithm>
#include <array>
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
  // If true, a space goes before each token that does not open with `continuation`.
  bool separates_words = false;
  std::optional<std::string> continuation;
  bool attaches_punctuation = false;
};

bool ReadStrip(const JsonField& step) {
  step.AllowOnly({"type", "content", "start", "stop"});
  if (step["content"].RequiredString() != " ") step["content"].Unsupported();
  if (!step["stop"].IsZero()) step["stop"].Unsupported();
  const int count = step["start"].IntBelow(std::numeric_limits<int>::max());
  if (count > 1) step["start"].Unsupported();
  return count == 1;
}

// Whether a "Replace" step does what Strip does, to a space at the start of the text.
bool RemovesFirstSpace(const JsonField& step) {
  return step["pattern"]["Regex"].String() == R"((?<!\n)^ )" && step["content"].String() == "";
}

void ReadMetaspace(const JsonField& step, Decoder& decoder) {
  step.AllowOnly({"type", "replacement", "str_rep", "prepend_scheme", "add_prefix_space", "split"});
  decoder.replacement = Replacement{ReadCharacter(step["replacement"]), " "};
  decoder.strips_first_space =
      step["add_prefix_space"].BoolOr(true) && step["prepend_scheme"].String() != "never";
}

Decoder ReadDecoder(const JsonField& root) {
  const std::vector<JsonField> steps = StepsOf(root["decoder"], "decoders");
  if (steps.empty()) {
    // The library then puts spaces between the tokens, which makes sense only of whole words.
    if (root["model"]["type"].String() != "WordLevel") root["decoder"].Unsupported();
    return {.strips_first_space = true, .separates_words = true};
  }
  auto next = steps.begin();
  const auto take = [&](std::string_view type) {
    return next != steps.end() && (*next)["type"].RequiredString() == type ? &*next++ : nullptr;
  };

  Decoder decoder;
  if (const JsonField* byte_level = take("ByteLevel")) {
    byte_level->AllowOnly({"type", "add_prefix_space", "trim_offsets", "use_regex"});
    decoder.byte_level = true;
  } else if (const JsonField* pieces = take("WordPiece")) {
    pieces->AllowOnly({"type", "prefix", "cleanup"});
    decoder = {.strips_first_space = true,
               .separates_words = true,
               .continuation = (*pieces)["prefix"].RequiredString(),
               .attaches_punctuation = (*pieces)["cleanup"].BoolOr(true)};
  } else {
    decoder.byte_fallback = take("ByteFallback") != nullptr;
    if (const JsonField* metaspace = take("Metaspace")) {
      ReadMetaspace(*metaspace, decoder);
    } else if (const JsonField* step = take("Replace")) {
      decoder.replacement = Replacement::Read(*step);
    }
    decoder.byte_fallback = decoder.byte_fallback || take("ByteFallback") != nullptr;
    // Before Fuse, a step for the start of the text would act on every token.
    if (take("Fuse") != nullptr && !decoder.strips_first_space) {
      if (const JsonField* strip = take("Strip")) {
        decoder.strips_first_space = ReadStrip(*strip);
      } else if (const JsonField* step = take("Replace")) {
        if (!RemovesFirstSpace(*step)) step->Unsupported();
        decoder.strips_first_space = true;
      }
    }
  }
  if (next != steps.end()) (*next)["type"].Unsupported();
  return decoder;
}

std::string WordBytes(std::string_view spelling, const Decoder& decoder) {
  if (decoder.continuation && spelling.starts_with(*decoder.continuation)) {
    return std::string(spelling.substr(decoder.continuation->size()));
  }
  constexpr std::array kAttached{".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
  const bool attached =
      decoder.attaches_punctuation && std::ranges::any_of(kAttached, [&](const char* start) {
        return spelling.starts_with(start);
      });
  return std::string(attached ? "" : " ").append(spelling);
}

std::string BytesOf(std::string_view spelling, const Decoder& decoder) {
  if (decoder.byte_level) return UnspellBytes(spelling).value_or(std::string(spelling));
  if (decoder.separates_words) return WordBytes(spelling, decoder);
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

Vocabulary DecodeVocabulary(const JsonField& root, const Spellings& spellings,
                            std::span<const AddedToken> added) {
  const Decoder decoder = ReadDecoder(root);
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
