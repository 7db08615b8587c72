// Calls as a list in Python, which stands at the start of the answer. Llama 3.2 writes these.
//
//   [NAME(KEY=LITERAL, KEY=LITERAL), NAME()]

#include <optional>
#include <string>
#include <utility>

#include "base/json.h"
#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/parsers/python_arguments.h"
#include "text/python_literal.h"

namespace lockstep {
namespace {

// Prose can begin with a bracket too, so a call is announced only at "NAME(KEY=" or "NAME()".
class PythonicParser final : public OutputParser {
 public:
  using OutputParser::OutputParser;

  void Flush() override {
    if (state_ != State::kBeforeList) BeginProse();
  }

 private:
  enum class State { kBeforeList, kBeforeCall, kName, kArguments, kAfterCall, kProse };

  void Take(char byte) override {
    if (state_ == State::kProse || (state_ == State::kBeforeList && IsBlank(byte))) {
      return Emit(Part::kContent, {&byte, 1});
    }
    if (state_ == State::kArguments ? TakeArgument(byte) : TakeListByte(byte)) return;
    BeginProse();
    Emit(Part::kContent, {&byte, 1});
  }

  // This and the next return false if `byte` does not fit a list of calls.
  bool TakeListByte(char byte) {
    const bool between_calls = state_ == State::kBeforeCall || state_ == State::kAfterCall;
    if (between_calls && called_ && byte == ']') {
      unannounced_.clear();
      state_ = State::kBeforeList;
      return true;
    }
    if (state_ == State::kAfterCall && byte == ',') {
      state_ = State::kBeforeCall;
      return true;
    }
    if (state_ == State::kBeforeList && byte == '[') {
      called_ = false;
      state_ = State::kBeforeCall;
    } else if ((state_ == State::kBeforeCall || state_ == State::kName) && IsCallNameByte(byte)) {
      name_ += byte;
      state_ = State::kName;
    } else if (state_ == State::kName && byte == '(') {
      arguments_.emplace();
      state_ = State::kArguments;
    } else if (!between_calls || !IsBlank(byte)) {
      return false;
    }
    unannounced_ += byte;
    return true;
  }

  bool TakeArgument(char byte) {
    const CallStep step = arguments_->Take(byte);
    const std::string json = arguments_->TakeJson();
    if (!json.empty() && !name_.empty()) {
      Emit(Part::kCallName, std::exchange(name_, {}));
      unannounced_.clear();
      called_ = true;
    }
    Emit(Part::kArguments, json);
    const bool announced = name_.empty();
    if (step == CallStep::kForeign) {
      if (announced) Emit(Part::kContent, arguments_->unread());
      return false;
    }
    if (!announced) unannounced_ += byte;
    if (step == CallStep::kLast) {
      next().Put(Part::kCallEnd, "");
      state_ = State::kAfterCall;
    }
    return true;
  }

  void BeginProse() {
    Emit(Part::kContent, std::exchange(unannounced_, {}));
    state_ = State::kProse;
  }

  State state_ = State::kBeforeList;
  std::string unannounced_;  // Text that becomes content unless a call follows.
  std::string name_;         // It is cleared when its call is announced.
  bool called_ = false;      // The list has a call.
  std::optional<PythonArgumentsReader> arguments_;
};

class PythonicMarkup final : public CallMarkup {
 public:
  PythonicMarkup()
      : CallMarkup({.id = 5, .names = {"pythonic"}},
                   {.open = "[", .separator = ", ", .close = "]"}) {}

  bool IsShownIn(std::string_view prompt) const override {
    return prompt.find("[probe_call1(a=") != std::string_view::npos;
  }

  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& /*syntax*/,
                                           PartSink& next) const override {
    return std::make_unique<PythonicParser>(next);
  }

  std::string Grammar(const AllowedCalls& allowed) const override {
    std::string calls = structural::ListOfCalls(allowed, TagFor, list());
    return allowed.forced ? calls : structural::Either({calls, structural::ProseWithout("\\[")});
  }

 private:
  static std::string TagFor(const Tool& tool) {
    if (!IsCallName(tool.name)) {
      throw RequestError("tools",
                         "This model writes calls in Python, where {} cannot be a name. Use only "
                         "letters, digits, underscores, hyphens and dots.",
                         Quote(tool.name));
    }
    return structural::Tag(tool.name, structural::Arguments(tool, "python"), "");
  }

  void WriteCall(const PastCall& call, PromptText& out) const override {
    std::string arguments;
    if (!call.arguments.is_object()) {
      arguments = PythonLiteral(call.arguments);
    } else {
      for (const auto& [key, value] : call.arguments.get_ref<const Json::object_t&>()) {
        arguments.append(arguments.empty() ? "" : ", ").append(key).append("=");
        arguments += PythonLiteral(value);
      }
    }
    out.Append(call.name, Author::kModel).Append("(").Append(arguments, Author::kModel).Append(")");
  }
};

}  // namespace

const CallMarkup& PythonicCalls() {
  static const PythonicMarkup markup;
  return markup;
}

}  // namespace lockstep
