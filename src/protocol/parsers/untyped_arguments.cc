#include "protocol/parsers/untyped_arguments.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/json.h"
#include "base/lines.h"
#include "protocol/parsers/argument_schema.h"
#include "protocol/parsers/json_text.h"
#include "protocol/parsers/python_text.h"

namespace lockstep {

using grammar::Certainty;
using grammar::Conjunction;

std::optional<std::string> SpeltLiteral(std::string_view text, unsigned types, bool python) {
  std::string_view word = Trimmed(text);
  std::optional<std::string> converted;
  if (python && (word.starts_with('[') || word.starts_with('{')) && !IsJson(word)) {
    converted = PythonToJson(word);
    if (converted) word = *converted;
  }
  if (word == "None") word = "null";
  if (word == "True") word = "true";
  if (word == "False") word = "false";
  if (!IsJson(word)) return std::nullopt;
  try {
    if ((grammar::TypeOf(ParseJson(word)) & types & ~grammar::kString) == 0) return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // It is nested too deeply.
  }
  return std::string(word);
}

// Answers the questions about one argument, or one call. Its methods throw Error if they take too
// long, and the caller then goes by what it knew before.
class UntypedArguments::Judge {
 public:
  explicit Judge(const ArgumentSchema& schema) : schema_(schema) {}

  bool Describes(std::size_t index, const std::string& key) { return !Member(index, key).empty(); }

  // The types that a case allows for `key`. There are none if it does not describe that.
  unsigned Types(std::size_t index, const std::string& key) {
    const Conjunction member = Member(index, key);
    if (member.empty()) return 0;
    unsigned types = 0;
    for (const Conjunction& each : logic_.LooseCases(member)) {
      unsigned listed = grammar::kAnyType;
      if (const grammar::Schema* listing = grammar::WithValues(each)) {
        effort_.Spend(listing->values->size());
        listed = 0;
        for (const Json* value : *listing->values) listed |= grammar::TypeOf(*value);
      }
      types |= grammar::CommonTypes(each) & listed;
    }
    return types;
  }

  Reading Read(std::size_t index, const Argument& argument) {
    const Conjunction member = Member(index, argument.key);
    if (member.empty()) return Reading::kUndescribed;
    effort_.Spend(argument.text.size() / 8);
    const auto admits = [&](const Json& value) {
      return logic_.validator().Admits(member, value, Certainty::kSurely);
    };
    if (argument.literal && admits(ParseJson(*argument.literal))) return Reading::kLiteral;
    return admits(argument.text) ? Reading::kString : Reading::kInvalid;
  }

  bool IsValid(const std::vector<Argument>& arguments) {
    std::string text;
    for (const Argument& argument : arguments) {
      text += fmt::format("{}\"{}\":{}", text.empty() ? "" : ",", EscapeJson(argument.key),
                          JsonOf(argument));
    }
    effort_.Spend(text.size() / 8);
    return logic_.validator().Admits(schema_.root(), ParseJson('{' + text + '}'),
                                     Certainty::kSurely);
  }

 private:
  Conjunction Member(std::size_t index, const std::string& key) {
    return logic_.validator().MemberSchemas(schema_.cases()[index], key, Certainty::kSurely);
  }

  const ArgumentSchema& schema_;
  grammar::Effort effort_{2'000'000};
  grammar::SchemaLogic logic_{{}, effort_};
};

UntypedArguments::UntypedArguments(const ArgumentSchema* schema, bool python)
    : schema_(schema), python_(python), cases_(schema != nullptr ? schema->cases().size() : 0) {
  std::iota(cases_.begin(), cases_.end(), 0);
}

unsigned UntypedArguments::AllowedTypes(const ArgumentSchema* schema, const std::string& key) try {
  if (schema == nullptr || schema->cases().empty()) return grammar::kAnyType;
  Judge judge(*schema);
  unsigned types = 0;
  for (std::size_t index = 0; index < schema->cases().size(); ++index) {
    types |= judge.Describes(index, key) ? judge.Types(index, key) : unsigned{grammar::kAnyType};
  }
  return types;
} catch (const Error&) {
  return grammar::kAnyType;
}

std::string UntypedArguments::JsonOf(const Argument& argument) {
  return argument.literal.value_or('"' + EscapeJson(argument.text) + '"');
}

std::string UntypedArguments::Opening(std::size_t index) const {
  return fmt::format("{}\"{}\": ", index == 0 ? "" : ", ", EscapeJson(arguments_[index].key));
}

bool UntypedArguments::may_be_string() const { return (types_ & grammar::kString) != 0; }

std::string UntypedArguments::Begin(std::string key, std::optional<bool> is_string) {
  types_ = 0;
  stated_ = is_string.has_value();
  if (is_string) {
    types_ = *is_string ? unsigned{grammar::kString} : grammar::kAnyType & ~grammar::kString;
  } else if (!cases_.empty()) {
    try {
      Judge judge(*schema_);
      for (const std::size_t index : cases_) types_ |= judge.Types(index, key);
    } catch (const Error&) {
      types_ = grammar::kAnyType;
    }
  }
  const bool holds_back = written_ < arguments_.size();
  arguments_.push_back({std::move(key)});
  streams_ = !holds_back && (types_ & ~grammar::kString) == 0;
  first_ = quote_ = 0;
  escaped_ = false;
  return holds_back ? "" : Opening(written_) + (streams_ ? "\"" : "");
}

std::string UntypedArguments::Append(std::string_view text) {
  arguments_.back().text += text;
  if (streams_) return EscapeJson(text);
  for (const char byte : text) {
    if (first_ == 0 && !IsBlank(byte)) first_ = byte;
    const unsigned type = first_ == '[' ? grammar::kArray : first_ == '{' ? grammar::kObject : 0U;
    if ((types_ & type) == 0) continue;
    // No string of JSON goes on past the end of its line.
    if (byte == '\n' || (byte == quote_ && !escaped_)) {
      quote_ = 0;
    } else if (quote_ == 0 && (byte == '"' || (python_ && byte == '\''))) {
      quote_ = byte;
    }
    escaped_ = quote_ != 0 && !escaped_ && byte == '\\';
  }
  return {};
}

std::string UntypedArguments::End() {
  Argument& argument = arguments_.back();
  if (!streams_) argument.literal = SpeltLiteral(argument.text, types_, python_);
  if (!stated_ && (cases_.size() > 1 || (argument.literal && may_be_string()))) Narrow(argument);
  const bool is_next = written_ == ended_++;
  if (!is_next || !argument.settled) return {};
  ++written_;
  return streams_ ? "\"" : JsonOf(argument);
}

void UntypedArguments::Narrow(Argument& argument) {
  std::vector<std::size_t> fitting;
  bool as_literal = false;
  bool as_string = false;
  try {
    Judge judge(*schema_);
    for (const std::size_t index : cases_) {
      const Reading reading = judge.Read(index, argument);
      if (reading != Reading::kInvalid) fitting.push_back(index);
      as_literal = as_literal || reading == Reading::kLiteral;
      as_string = as_string || reading == Reading::kString;
    }
  } catch (const Error&) {
    return;
  }
  // A value that is wrong in every case says nothing of which one the model meant.
  if (!as_literal && !as_string) return;
  cases_ = std::move(fitting);
  if (!as_literal) argument.literal.reset();
  argument.settled = !as_literal || !as_string;
}

void UntypedArguments::ChooseCase() {
  try {
    Judge judge(*schema_);
    for (const std::size_t index : cases_) {
      std::vector<Argument> read = arguments_;
      for (Argument& argument : read) {
        if (argument.settled || judge.Read(index, argument) != Reading::kString) continue;
        argument.literal.reset();
      }
      if (!judge.IsValid(read)) continue;
      arguments_ = std::move(read);
      return;
    }
  } catch (const Error&) {
    return;
  }
}

std::string UntypedArguments::Release() {
  if (written_ == ended_) return {};
  arguments_.resize(ended_);
  ChooseCase();
  std::string json = JsonOf(arguments_[written_]);
  while (++written_ < ended_) json += Opening(written_) + JsonOf(arguments_[written_]);
  return json;
}

}  // namespace lockstep
