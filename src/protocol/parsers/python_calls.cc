#include "protocol/parsers/python_calls.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "base/json.h"
#include "protocol/parsers/json_text.h"
#include "protocol/parsers/python_scalars.h"
#include "text/python_literal.h"

namespace lockstep {
namespace {

// Each method removes what it reads from the borrowed text, and those that read a value return its
// JSON. None looks ahead and then fails, so a failure for want of text leaves the text empty.
class PythonCallsReader {
 public:
  explicit PythonCallsReader(std::string_view& text) : text_(text) {}

  std::vector<PythonCall> List(bool ended) {
    if (!Accept('[')) return {};
    std::vector<PythonCall> calls;
    for (;;) {
      TakeWhile(IsSpace);
      const std::string_view name = TakeWhile(IsCallNameByte);
      std::optional<std::string> arguments =
          !name.empty() && Accept('(') ? Arguments() : std::nullopt;
      if (!arguments) return {};
      calls.push_back({std::string(name), std::move(*arguments)});
      TakeWhile(IsSpace);
      const bool comma = Accept(',');
      TakeWhile(IsSpace);
      if (Accept(']') || (ended && text_.empty())) return calls;
      if (!comma) return {};
    }
  }

 private:
  static bool IsSpace(char byte) { return IsBlank(byte); }
  static bool IsWordByte(char byte) { return IsCallNameByte(byte) || byte == '+'; }

  std::optional<std::string> Arguments() {
    std::vector<std::string> members;
    for (bool comma = true; !AcceptSign(')'); comma = AcceptSign(',')) {
      const std::string_view keyword = TakeWhile(IsCallNameByte);
      if (!comma || keyword.empty() || !AcceptSign('=')) return std::nullopt;
      const std::optional<std::string> value = Literal(1);
      if (!value) return std::nullopt;
      // No byte of a keyword needs an escape.
      members.push_back(fmt::format("\"{}\": {}", keyword, *value));
    }
    std::string json = fmt::format("{{{}}}", fmt::join(members, ", "));
    // The call comes back in the next request, which may not hold a number such as 1e999.
    try {
      ParseJson(json);
    } catch (const Error&) {
      return std::nullopt;
    }
    return json;
  }

  // `depth` counts the brackets around the value.
  std::optional<std::string> Literal(int depth) {
    if (depth > kMaxJsonDepth) return std::nullopt;
    if (AcceptSign('[')) return Collection(']', depth);
    if (Accept('(')) return Collection(')', depth);
    if (Accept('{')) return Collection('}', depth);
    const std::string_view word = TakeWhile(IsWordByte);
    return AtQuote() ? Strings(word) : PythonWordToJson(word);
  }

  // Neighbouring strings make one.
  std::optional<std::string> Strings(std::string_view prefix) {
    std::string joined;
    while (AtQuote()) {
      const std::optional<std::string> characters = TakePythonString(prefix, text_);
      if (!characters) return std::nullopt;
      joined += *characters;
      SkipSpaceAndComments();
      prefix = TakeWhile(IsWordByte);
    }
    if (!prefix.empty()) return std::nullopt;
    return '"' + EscapeJson(joined) + '"';
  }

  // "{}" is a dictionary, "{1}" a set and "(1,)" a tuple, but "(1)" is only 1.
  std::optional<std::string> Collection(char closer, int depth) {
    std::vector<std::string> items;
    bool dictionary = closer == '}';
    bool comma = true;
    for (; !AcceptSign(closer); comma = AcceptSign(',')) {
      std::optional<std::string> item = comma ? Literal(depth + 1) : std::nullopt;
      if (!item) return std::nullopt;
      const bool is_key = closer == '}' && AcceptSign(':');
      if (items.empty()) dictionary = is_key;
      if (is_key) item = Entry(*item, depth + 1);
      if (!item || is_key != dictionary) return std::nullopt;
      items.push_back(std::move(*item));
    }
    if (closer == ')' && items.size() == 1 && !comma) return std::move(items.front());
    const std::string joined = fmt::format("{}", fmt::join(items, ", "));
    return dictionary ? '{' + joined + '}' : '[' + joined + ']';
  }

  std::optional<std::string> Entry(const std::string& key, int depth) {
    if (key.starts_with('[') || key.starts_with('{')) return std::nullopt;
    const std::optional<std::string> value = Literal(depth);
    if (!value) return std::nullopt;
    return (key.starts_with('"') ? key : '"' + key + '"') + ": " + *value;
  }

  bool AtQuote() const { return text_.starts_with('\'') || text_.starts_with('"'); }

  std::string_view TakeWhile(bool (*fits)(char)) {
    const std::string_view run(text_.begin(), std::ranges::find_if_not(text_, fits));
    text_.remove_prefix(run.size());
    return run;
  }

  void SkipSpaceAndComments() {
    for (TakeWhile(IsSpace); Accept('#'); TakeWhile(IsSpace)) {
      TakeWhile([](char byte) { return byte != '\n'; });
    }
  }

  bool Accept(char byte) {
    const bool found = text_.starts_with(byte);
    if (found) text_.remove_prefix(1);
    return found;
  }

  bool AcceptSign(char sign) {
    SkipSpaceAndComments();
    return Accept(sign);
  }

  std::string_view& text_;
};

}  // namespace

std::vector<PythonCall> TakePythonCalls(std::string_view& text, bool ended) {
  return PythonCallsReader(text).List(ended);
}

}  // namespace lockstep
