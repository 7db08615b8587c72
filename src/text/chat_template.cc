#include "text/chat_template.h"

#include <cstdint>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "text/jinja/content_loops.h"
#include "text/jinja/dict.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/parser.h"

namespace lockstep {
namespace {

using jinja::Budget;
using jinja::Dict;
using jinja::Value;

// Strings are views of `json`.
Value Convert(const Json& json, Budget& budget, int depth) {
  if (json.is_string()) return Value::Borrow(json.get_ref<const std::string&>());
  if (json.is_boolean()) return Value::Bool(json.get<bool>());
  if (json.is_number_unsigned()) return Value::Integer(json.get<std::uint64_t>());
  if (json.is_number_integer()) return Value::Integer(json.get<std::int64_t>());
  if (json.is_number_float()) return Value::Float(json.get<double>());
  if (!json.is_structured()) return Value::None();
  if (depth == jinja::kMaxValueDepth)
    throw Error("a value is nested more than {} levels deep", depth);
  if (json.is_array()) {
    jinja::ListBuilder list(budget);
    for (const Json& item : json) list.Add(Convert(item, budget, depth + 1));
    return std::move(list).Finish();
  }
  Dict dict(budget);
  for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
    dict.Set(Value::Borrow(key), Convert(value, budget, depth + 1));
  }
  return std::move(dict).Finish();
}

// Templates handle a missing field better than a null one, and read reasoning by several names.
Value NormalizeMessage(const Value& message, Budget& budget) {
  if (!message.Is(jinja::Kind::kDict)) return message;
  const Dict& fields = message.object<Dict>();
  const Value* reasoning = nullptr;
  for (const char* name : {"reasoning", "thinking", "reasoning_content"}) {
    const Value* field = fields.Find(Value::Borrow(name));
    if (field != nullptr && !field->Is(jinja::Kind::kNone)) reasoning = field;
  }
  Dict normalized(budget);
  if (reasoning != nullptr) normalized.Set(Value::Borrow("thinking"), *reasoning);
  for (const auto& [key, value] : fields.entries()) {
    if (!value.Is(jinja::Kind::kNone)) normalized.Set(key, value);
  }
  if (reasoning != nullptr) normalized.Set(Value::Borrow("reasoning_content"), *reasoning);
  return std::move(normalized).Finish();
}

// What apply_chat_template hands to a template.
Dict PrepareVariables(const Json& variables, Budget& budget) {
  if (!variables.is_object()) throw Error("the variables are not an object");
  Dict prepared(budget);
  prepared.Set(Value::Borrow("tools"), Value::None());
  prepared.Set(Value::Borrow("documents"), Value::None());
  prepared.Set(Value::Borrow("add_generation_prompt"), Value::Bool(false));
  for (const auto& [name, json] : variables.get_ref<const Json::object_t&>()) {
    Value value = Convert(json, budget, 0);
    if (name == "messages" && json.is_array()) {
      jinja::ListBuilder messages(budget);
      for (const Value& message : value.items()) messages.Add(NormalizeMessage(message, budget));
      value = std::move(messages).Finish();
    }
    prepared.Set(Value::Borrow(name), std::move(value));
  }
  return prepared;
}

[[noreturn]] void FailAt(int line, const Error& error) {
  if (line == 0) throw Error("the input of the chat template: {}", error.what());
  throw Error("chat template, line {}: {}", line, error.what());
}

}  // namespace

struct ChatTemplate::Program {
  explicit Program(jinja::Template parsed)
      : syntax(std::move(parsed)), expects_content_parts(jinja::LoopsOverContent(syntax)) {}

  jinja::Template syntax;
  bool expects_content_parts;
};

ChatTemplate::ChatTemplate(std::string_view source) {
  int line = 0;
  try {
    program_ = std::make_unique<const Program>(jinja::Parse(source, line));
  } catch (const Error& error) {
    FailAt(line, error);
  }
}

ChatTemplate::~ChatTemplate() = default;
ChatTemplate::ChatTemplate(ChatTemplate&&) noexcept = default;
ChatTemplate& ChatTemplate::operator=(ChatTemplate&&) noexcept = default;

std::string ChatTemplate::Render(const Json& variables) const { return Render(variables, {}).text; }

PromptText ChatTemplate::Render(const Json& variables, std::span<const QuotedBytes> quoted) const {
  Budget budget;
  int line = 0;
  try {
    jinja::Lease marks(budget);
    marks.Grow(quoted.size() * jinja::Authorship::kBytesPerStretch);
    for (const auto& [bytes, author] : quoted) budget.authorship().Mark(bytes, author);
    return jinja::Render(program_->syntax, PrepareVariables(variables, budget), budget, line);
  } catch (const Error& error) {
    FailAt(line, error);
  }
}

bool ChatTemplate::ExpectsContentParts() const { return program_->expects_content_parts; }

}  // namespace lockstep
