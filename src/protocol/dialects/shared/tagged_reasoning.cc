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
  TaggedReasoningParser(const TaggedReasoning::Rules& rules, const OutputSyntax& syntax,
                        std::string_view implicit_end, PartSink& next)
      : OutputParser(next),
        rules_(rules),
        implicit_end_(implicit_end),
        call_end_(syntax.calls != nullptr ? syntax.calls->closing_tag() : ""),
        recurs_(rules.recurs && !syntax.answer_is_bound) {
    if (syntax.starts_in_answer) {
      state_ = State::kAnswer;
    } else if (rules.optional && !syntax.starts_in_reasoning) {
      state_ = recurs_ && !rules.label.empty() ? State::kBareLabel : State::kUndecided;
    }
  }

  void Flush() override {
    if (in_label()) EndLabel(/*before_tag=*/false);
    PutText(scanner_.Release());
  }
  bool reasoning() const override {
    return state_ == State::kBeforeReasoning || state_ == State::kReasoning;
  }
  std::vector<std::string_view> markers() const override { return {rules_.open, rules_.close}; }

 private:
  // An opening tag before the reasoning's first visible character is dropped, and so is a repeated
  // closing tag before the answer's. Further on, those tags are text like any other, unless
  // reasoning recurs.
  enum class State {
    kBareLabel,  // The reply so far is the start of the label.
    kUndecided,  // Text before the opening tag is the answer.
    kBeforeReasoning,
    kLabel,
    kReasoning,
    kBeforeAnswer,
    kAnswer,
    kCall,  // These two are told from the answer only if reasoning recurs.
    kStringInCall,
  };

  bool in_label() const { return state_ == State::kBareLabel || state_ == State::kLabel; }

  void Take(char byte) override {
    if (state_ == State::kAnswer && !recurs_) return Emit(Part::kContent, {&byte, 1});
    if (state_ >= State::kCall) return TakeCall(byte);
    if (in_label() && TakeLabel(byte)) return;
    const auto [text, found] =
        scanner_.Take(byte, {state_ <= State::kBeforeReasoning || recurs_ ? rules_.open : "",
                             rules_.close, reasoning() || recurs_ ? implicit_end_ : ""});
    PutText(text);
    if (found.empty()) return;
    if (found == rules_.close) {
      state_ = State::kBeforeAnswer;
    } else if (found == rules_.open) {
      state_ = rules_.label.empty() ? State::kBeforeReasoning : State::kLabel;
    } else {
      state_ = recurs_ ? State::kCall : State::kAnswer;
      Emit(Part::kContent, found);
    }
  }

  void TakeCall(char byte) {
    const bool in_string = state_ == State::kStringInCall;
    const auto [text, found] = scanner_.Take(byte, {rules_.quote, in_string ? "" : call_end_});
    Emit(Part::kContent, found.empty() ? text : found);
    if (found.empty()) return;
    state_ = in_string ? State::kCall : found == call_end_ ? State::kAnswer : State::kStringInCall;
  }

  // Returns false if `byte` is not part of the label.
  bool TakeLabel(char byte) {
    const bool fits = byte == rules_.label[labelled_];
    if (fits && ++labelled_ < rules_.label.size()) return true;
    EndLabel(/*before_tag=*/rules_.close.starts_with(byte));
    return fits;
  }

  // The label may lack its newline, if a tag precedes or follows it.
  void EndLabel(bool before_tag) {
    const std::string_view read = rules_.label.substr(0, std::exchange(labelled_, 0));
    const std::string_view missing = rules_.label.substr(read.size());
    const bool opened = state_ == State::kLabel;
    const bool is_label = missing.empty() || (IsBlank(missing) && (opened || before_tag));
    state_ = opened || is_label ? State::kBeforeReasoning : State::kUndecided;
    if (!is_label) PutText(read);
  }

  void PutText(std::string_view text) {
    Emit(reasoning() ? Part::kReasoning : Part::kContent, text);
    if (IsBlank(text)) return;
    state_ = reasoning() ? State::kReasoning : State::kAnswer;
    if (state_ == State::kAnswer && !recurs_) Emit(Part::kContent, scanner_.Release());
  }

  const TaggedReasoning::Rules& rules_;
  std::string_view implicit_end_;
  std::string_view call_end_;
  bool recurs_;
  State state_ = State::kBeforeReasoning;
  std::size_t labelled_ = 0;  // How many bytes of the label have come.
  MarkerScanner scanner_;
};

MarkupInfo WithReasoningTags(MarkupInfo info, const TaggedReasoning::Rules& rules) {
  info.guarded_tags = {rules.open, rules.close};
  return info;
}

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

TaggedReasoning::TaggedReasoning(MarkupInfo info, const Rules& rules)
    : ReasoningMarkup(WithReasoningTags(std::move(info), rules)), rules_(rules) {}

std::string_view TaggedReasoning::ImplicitEnd(const OutputSyntax& syntax) const {
  if (!rules_.ended_by_call) return {};
  for (const CallMarkup* markup : {syntax.calls, syntax.other_calls}) {
    if (markup != nullptr && !markup->opening_tag().empty()) return markup->opening_tag();
  }
  return {};
}

std::unique_ptr<OutputParser> TaggedReasoning::MakeParser(const OutputSyntax& syntax,
                                                          PartSink& next) const {
  if (syntax.starts_in_answer && (!rules_.recurs || syntax.answer_is_bound)) return nullptr;
  return std::make_unique<TaggedReasoningParser>(rules_, syntax, ImplicitEnd(syntax), next);
}

// Earlier turns can hold either tag, so only the end of a prompt tells.
bool TaggedReasoning::IsOpenedBy(const ReplyOpening& opening) const {
  const std::optional<std::size_t> opened = FindLastTag(opening.prompt, rules_.open);
  if (!opened) return false;
  if (opening.continues) return FindLastTag(opening.prompt, rules_.close) < opened;
  const auto rest = std::string_view(opening.prompt.text).substr(*opened + rules_.open.size());
  return IsBlank(rest) || Trimmed(rest) == Trimmed(rules_.label);
}

bool TaggedReasoning::StartsInAnswer(const ReplyOpening& opening) const {
  if (IsOpenedBy(opening)) return false;
  if (opening.continues) return true;
  const std::optional<std::size_t> closed = FindLastTag(opening.prompt, rules_.close);
  const std::size_t end = opening.prompt.text.find_last_not_of(kBlanks) + 1;
  if (!rules_.optional && closed && *closed + rules_.close.size() == end) return true;
  // These templates open all reasoning themselves, and DeepSeek V3.1's opens none after a result.
  if (!rules_.optional && rules_.when == When::kIfAsked &&
      FindLastTag(opening.prompt, rules_.open) < closed) {
    return true;
  }
  if (rules_.when == When::kAlways) return false;
  if (rules_.when == When::kUnlessDisabled) return !opening.thinking;
  return !opening.asks_to_think.value_or(rules_.when == When::kUnlessDeclined);
}

std::string_view TaggedReasoning::BegunIn(const ReplyOpening& opening) const {
  const std::optional<std::size_t> opened = FindLastTag(opening.prompt, rules_.open);
  if (!opened || !IsOpenedBy(opening)) return {};
  const auto rest = std::string_view(opening.prompt.text).substr(*opened + rules_.open.size());
  return rest.substr(rest.starts_with(rules_.label) ? rules_.label.size() : 0);
}

// The closing tag is sought without its brackets, which a constraint may escape.
bool TaggedReasoning::IsSpeltIn(std::string_view constraint) const {
  return constraint.find(rules_.close.substr(1, rules_.close.size() - 2)) != std::string_view::npos;
}

std::vector<ReasoningGate> TaggedReasoning::Gates(const GateOptions& options,
                                                  const OutputSyntax& syntax,
                                                  const Tokenizer& tokenizer) const {
  ReasoningGate gate{.end = tokenizer.Encode(rules_.close, false), .budget = options.budget};
  if (rules_.optional && !syntax.starts_in_reasoning) {
    gate.opening = tokenizer.Encode(std::string(rules_.open).append(rules_.label), false);
  }
  if (const std::string_view call = ImplicitEnd(syntax); !call.empty()) {
    if (const auto token = tokenizer.Find(call)) gate.implicit_ends = {*token};
  }
  return {std::move(gate)};
}

}  // namespace lockstep
