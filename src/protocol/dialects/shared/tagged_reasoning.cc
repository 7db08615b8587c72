#include "protocol/dialects/shared/tagged_reasoning.h"

#include <optional>
#include <string>
#include <utility>

#include "protocol/parsers/marker_scanner.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

class TaggedReasoningParser final : public OutputParser {
 public:
  TaggedReasoningParser(const TaggedReasoning::Rules& rules, std::string_view implicit_end,
                        PartSink& next)
      : OutputParser(next), open_(rules.open), close_(rules.close), implicit_end_(implicit_end) {}

  void Flush() override { PutText(scanner_.Release()); }
  bool reasoning() const override { return state_ <= State::kReasoning; }
  std::vector<std::string_view> markers() const override { return {open_, close_}; }

 private:
  // An opening tag before the reasoning's first visible character is dropped, and so is a repeated
  // closing tag before the answer's. Further on, those tags are text like any other.
  enum class State { kBeforeReasoning, kReasoning, kBeforeAnswer, kAnswer };

  void Take(char byte) override {
    if (state_ == State::kAnswer) return Emit(Part::kContent, {&byte, 1});
    const auto [text, found] = scanner_.Take(byte, {state_ == State::kBeforeReasoning ? open_ : "",
                                                    close_, reasoning() ? implicit_end_ : ""});
    PutText(text);
    if (found == close_) state_ = State::kBeforeAnswer;
    if (!found.empty() && found == implicit_end_) {
      state_ = State::kAnswer;
      Emit(Part::kContent, found);
    }
  }

  void PutText(std::string_view text) {
    Emit(reasoning() ? Part::kReasoning : Part::kContent, text);
    if (IsBlank(text)) return;
    state_ = reasoning() ? State::kReasoning : State::kAnswer;
    if (state_ == State::kAnswer) Emit(Part::kContent, scanner_.Release());
  }

  std::string_view open_;
  std::string_view close_;
  std::string_view implicit_end_;
  State state_ = State::kBeforeReasoning;
  MarkerScanner scanner_;
};

// Where `tag` last stands in the prompt, other than in what a user or a tool wrote.
std::optional<std::size_t> FindLastTag(const PromptText& prompt, std::string_view tag) {
  for (std::size_t at = prompt.text.size(); at > 0;) {
    at = prompt.text.rfind(tag, at - 1);
    if (at == std::string::npos) break;
    if (LeastTrusted(Overlapping(prompt.quotations, at, at + tag.size())) != Author::kUser)
      return at;
  }
  return std::nullopt;
}

}  // namespace

TaggedReasoning::TaggedReasoning(int id, std::vector<std::string_view> names, Rules rules)
    : ReasoningMarkup(
          {.id = id, .names = std::move(names), .guarded_tags = {rules.open, rules.close}}),
      rules_(rules) {}

std::string_view TaggedReasoning::ImplicitEnd(const OutputSyntax& syntax) const {
  if (!rules_.ended_by_call) return {};
  for (const CallMarkup* markup : {syntax.calls, syntax.other_calls}) {
    if (markup != nullptr && !markup->opening_tag().empty()) return markup->opening_tag();
  }
  return {};
}

std::unique_ptr<OutputParser> TaggedReasoning::MakeParser(const OutputSyntax& syntax,
                                                          PartSink& next) const {
  if (syntax.starts_in_answer) return nullptr;
  return std::make_unique<TaggedReasoningParser>(rules_, ImplicitEnd(syntax), next);
}

// Earlier turns can hold either tag, so only the end of a prompt tells.
bool TaggedReasoning::StartsInAnswer(const ReplyOpening& opening) const {
  const std::optional<std::size_t> opened = FindLastTag(opening.prompt, rules_.open);
  const std::optional<std::size_t> closed = FindLastTag(opening.prompt, rules_.close);
  const std::size_t end = opening.prompt.text.find_last_not_of(kBlanks) + 1;
  if (opened && *opened + rules_.open.size() == end) return false;
  if (closed && *closed + rules_.close.size() == end) return true;
  if (!opening.continues) return rules_.can_be_turned_off && !opening.thinking;
  return !opened || closed > opened;
}

std::string_view TaggedReasoning::BegunIn(const ReplyOpening& opening) const {
  const std::optional<std::size_t> opened = FindLastTag(opening.prompt, rules_.open);
  if (!opened) return {};
  const auto rest = std::string_view(opening.prompt.text).substr(*opened + rules_.open.size());
  return opening.continues || IsBlank(rest) ? rest : std::string_view();
}

// The closing tag is sought without its brackets, which a constraint may escape.
bool TaggedReasoning::IsSpeltIn(std::string_view constraint) const {
  return constraint.find(rules_.close.substr(1, rules_.close.size() - 2)) != std::string_view::npos;
}

std::vector<ReasoningGate> TaggedReasoning::Gates(const GateOptions& options,
                                                  const OutputSyntax& syntax,
                                                  const Tokenizer& tokenizer) const {
  ReasoningGate gate{.end = tokenizer.Encode(rules_.close, false), .budget = options.budget};
  if (const std::string_view call = ImplicitEnd(syntax); !call.empty()) {
    if (const auto token = tokenizer.Find(call)) gate.implicit_ends = {*token};
  }
  return {std::move(gate)};
}

}  // namespace lockstep
