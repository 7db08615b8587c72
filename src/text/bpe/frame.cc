#include "text/bpe/frame.h"

#include <cstddef>
#include <optional>
#include <string>

namespace lockstep::bpe {
namespace {

// The template for pairs of texts has no use in generation.
Frame ReadTemplate(const JsonField& step, int vocabulary_size) {
  constexpr std::size_t kMaxTokens = 64;
  step.AllowOnly({"type", "single", "pair", "special_tokens"});
  const std::vector<JsonField> items = step["single"].Required().Elements();
  if (items.size() > kMaxTokens) step["single"].Unsupported();

  Frame frame;
  bool seen_text = false;
  for (const JsonField& item : items) {
    item.AllowOnly({"Sequence", "SpecialToken"});
    if (!item["Sequence"].IsNull()) {
      if (seen_text || item["Sequence"]["id"].RequiredString() != "A") item.Unsupported();
      seen_text = true;
      continue;
    }
    const std::string& name = item["SpecialToken"]["id"].RequiredString();
    for (const JsonField& id : step["special_tokens"][name]["ids"].Required().Elements()) {
      (seen_text ? frame.after : frame.before).push_back(TokenId{id.IntBelow(vocabulary_size)});
    }
    if (frame.before.size() + frame.after.size() > kMaxTokens) step["single"].Unsupported();
  }
  if (!seen_text) step["single"].Reject("has no place for the text");
  return frame;
}

}  // namespace

Frame ReadFrame(const JsonField& stage, int vocabulary_size) {
  std::optional<Frame> frame;
  for (const JsonField& step : StepsOf(stage, "processors")) {
    const std::string& type = step["type"].RequiredString();
    if (type == "TemplateProcessing" && !frame) {
      frame = ReadTemplate(step, vocabulary_size);
    } else if (type == "ByteLevel") {  // Changes offsets, never ids.
      step.AllowOnly({"type", "add_prefix_space", "trim_offsets", "use_regex"});
    } else {
      step["type"].Unsupported();
    }
  }
  return frame.value_or(Frame{});
}

}  // namespace lockstep::bpe
