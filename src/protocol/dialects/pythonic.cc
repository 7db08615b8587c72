// Calls as a list in Python, which stands at the start of the answer. Llama 3.2 writes these.
//
//   [NAME(KEY=LITERAL, KEY=LITERAL), NAME()]

#include <algorithm>
#include <string>
#include <vector>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/python_calls.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/parsers/python_text.h"

namespace lockstep {
namespace {

// Prose can look like a list of calls up to its last bracket, so a list is held back until it
// proves valid, and is otherwise content. The held text is read anew only when its length has
// doubled, which keeps the time linear.
class PythonicParser final : public OutputParser {
 public:
  using OutputParser::OutputParser;

  void Flush() override { ReadHeld(/*ended=*/true); }

 private:
  void Take(char byte) override {
    if (in_prose_) return Emit(Part::kContent, {&byte, 1});
    held_ += byte;
    if (held_.size() >= 2 * undecided_bytes_) ReadHeld(/*ended=*/false);
  }

  void ReadHeld(bool ended) {
    std::string_view text = held_;
    for (EmitBlanks(text); !text.empty(); EmitBlanks(text)) {
      std::string_view rest = text;
      const std::vector<PythonCall> calls = TakePythonCalls(rest, ended);
      if (calls.empty()) {
        in_prose_ = ended || !rest.empty();
        break;
      }
      for (const auto& [name, arguments] : calls) {
        Emit(Part::kCallName, name);
        Emit(Part::kArguments, arguments);
        next().Put(Part::kCallEnd, "");
      }
      text = rest;
    }
    if (in_prose_) Emit(Part::kContent, text);
    held_ = in_prose_ ? "" : std::string(text);
    undecided_bytes_ = held_.size();
  }

  void EmitBlanks(std::string_view& text) const {
    const std::size_t count = std::min(text.find_first_not_of(kBlanks), text.size());
    Emit(Part::kContent, text.substr(0, count));
    text.remove_prefix(count);
  }

  std::string held_;
  std::size_t undecided_bytes_ = 0;  // The length of held_ after it was last read.
  bool in_prose_ = false;            // Other text has begun, so a later list holds no calls.
};

class PythonicMarkup final : public CallMarkup {
 public:
  PythonicMarkup()
      : CallMarkup({.id = 5, .names = {"pythonic"}},
                   {.open = "[", .separator = ", ", .close = "]"}) {}

  // Only the flag selects this markup. Many templates write such a list inside tags of their own,
  // which this parser would take for prose.
  bool IsShownIn(const ShownCall& /*prompt*/) const override { return false; }

  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& /*syntax*/,
                                           PartSink& next) const override {
    return std::make_unique<PythonicParser>(next);
  }

  std::string Grammar(const AllowedCalls& allowed) const override {
    std::string calls = structural::ListOfCalls(allowed, PythonCallTag, list());
    return allowed.forced ? calls : structural::Either({calls, structural::ProseWithout("\\[")});
  }

  std::vector<std::string> Openings(std::span<const Tool> tools) const override {
    std::vector<std::string> openings;
    for (const Tool& tool : tools) openings.push_back("[" + tool.name + "(");
    return openings;
  }

 private:
  void WriteCall(const PastCall& call, PromptText& out) const override {
    WritePythonCall(call, out);
  }
};

}  // namespace

const CallMarkup& PythonicCalls() {
  static const PythonicMarkup markup;
  return markup;
}

}  // namespace lockstep
