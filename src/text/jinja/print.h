#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/value.h"

// Values as text. One whose text in Python would hold an address, such as a macro, is an Error.
namespace lockstep::jinja {

// Python's str().
void Print(const Value& value, StringBuilder& out);
Value ToString(const Value& value, Budget& budget);

// Python's repr().
void PrintRepr(const Value& value, StringBuilder& out);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string_view> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
};

// Python's json.dumps().
void PrintJson(const Value& value, const JsonStyle& style, StringBuilder& out);

}  // namespace lockstep::jinja
