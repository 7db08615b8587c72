// The markups of Mistral's models. Before version 11 of their tokenizer, calls are one list, and
// from then on each stands alone. Only version 11 has [CALL_ID]. Either form is read from any
// model.
//
//   [TOOL_CALLS][{"name": NAME, "arguments": {...}, "id": ID}, ...]
//   [TOOL_CALLS]NAME[CALL_ID]ID[ARGS]{...}
//
// Reasoning is optional. It stands within [THINK] and [/THINK], or <think> and </think> if the
// tokenizer lacks those.

#include <algorithm>
#include <utility>

#include "protocol/chat/turn.h"
#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/listed_calls.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/dialects/shared/tagged_reasoning.h"
#include "protocol/parsers/headed_call.h"
#include "protocol/parsers/json_call.h"
#include "protocol/replies/request_id.h"

namespace lockstep {
namespace {

constexpr std::string_view kMistralCalls = "[TOOL_CALLS]";
constexpr std::string_view kMistralId = "[CALL_ID]";
constexpr std::string_view kMistralArguments = "[ARGS]";

std::string_view MistralCallName(std::string_view header) {
  return header.substr(0, std::min(header.find(kMistralId), header.find(kMistralArguments)));
}

// Chooses the reader of a form by the first byte.
class MistralCallReader final : public CallReader {
 public:
  MistralCallReader(std::string opening, PartSink& out) : out_(out), opening_(std::move(opening)) {}

  CallStep Take(char byte) override {
    if (reader_) return reader_->Take(byte);
    if (byte == '[') {
      reader_ = std::make_unique<JsonCallListReader>(opening_ + byte, out_);
    } else if (byte == '{') {
      reader_ = std::make_unique<JsonCallReader>(opening_ + byte, /*name_suffices=*/true, out_);
    } else {
      reader_ = std::make_unique<HeadedCallReader>(opening_, MistralCallName, "", out_);
      return reader_->Take(byte);
    }
    return CallStep::kMore;
  }

  bool Finish() override { return reader_->Finish(); }

 private:
  PartSink& out_;
  std::string opening_;
  std::unique_ptr<CallReader> reader_;  // A reader is made only when it has a byte to take.
};

// What the two forms share. `Base` writes the calls.
template <typename Base>
class MistralMarkup : public Base {
 public:
  MistralMarkup(int id, std::string_view token, CallList list)
      : Base({.id = id,
              .names = {"mistral"},
              .guarded_tags = {kMistralCalls, kMistralId, kMistralArguments},
              .family = "mistral",
              .token = token},
             {.open = kMistralCalls, .body_markers = {kMistralId, kMistralArguments}}, list) {}

  std::unique_ptr<CallReader> ReadBody(std::string opening, const OutputSyntax& /*syntax*/,
                                       PartSink& out) const final {
    return std::make_unique<MistralCallReader>(std::move(opening), out);
  }

  std::optional<std::string> NewCallId(std::string_view /*name*/, int /*earlier*/) const final {
    return MakeRequestId("").substr(0, 9);
  }
};

class MistralListMarkup final : public MistralMarkup<ListedCalls> {
 public:
  MistralListMarkup()
      : MistralMarkup(/*id=*/12, /*token=*/"",
                      {.open = "[TOOL_CALLS][", .separator = ", ", .close = "]"}) {}

 private:
  std::string TagFor(const Tool& tool) const override {
    return structural::Tag(
        R"({"name": )" + structural::Quoted(tool.name) + R"(, "arguments": )",
        structural::Sequence(
            {structural::Arguments(tool), structural::Pattern(R"((, "id": "[a-zA-Z0-9]{9}")?)")}),
        "}");
  }
};

class MistralNamedMarkup final : public MistralMarkup<TaggedCalls> {
 public:
  MistralNamedMarkup() : MistralMarkup(/*id=*/13, kMistralArguments, {.separator = ""}) {}

  bool IsShownIn(const ShownCall& prompt) const override {
    return prompt.Has("[TOOL_CALLS]probe_call1[");
  }

 private:
  std::string TagFor(const Tool& tool) const override {
    return structural::Tag("[TOOL_CALLS]" + BareName(tool) + "[ARGS]", structural::Arguments(tool),
                           "");
  }

  void WriteCall(const PastCall& call, PromptText& out) const override {
    out.Append(kMistralCalls).Append(call.name, Author::kModel).Append(kMistralArguments);
    out.Append(SpacedJson(call.arguments), Author::kModel);
  }
};

}  // namespace

const CallMarkup& MistralListCalls() {
  static const MistralListMarkup markup;
  return markup;
}

const CallMarkup& MistralCalls() {
  static const MistralNamedMarkup markup;
  return markup;
}

const ReasoningMarkup& MistralTextReasoning() {
  static const TaggedReasoning markup({.id = 8, .names = {"mistral"}, .family = "mistral"},
                                      {.open = "<think>",
                                       .close = "</think>",
                                       .optional = true,
                                       .ended_by_call = true,
                                       .padding = ""});
  return markup;
}

const ReasoningMarkup& MistralReasoning() {
  static const TaggedReasoning markup(
      {.id = 9, .names = {"mistral"}, .family = "mistral", .token = "[THINK]"},
      {.open = "[THINK]",
       .close = "[/THINK]",
       .optional = true,
       .ended_by_call = true,
       .padding = ""});
  return markup;
}

}  // namespace lockstep
