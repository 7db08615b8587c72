#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Turns Python's literals into JSON that ParseJson accepts, spaced as by Python's json.dumps. It
// evaluates nothing.
//
// JSON's true, false and null count as literals. Tuples and sets become arrays, a key that is not a
// string becomes one, and a decimal number keeps the digits that it was written with.
namespace lockstep {

struct PythonCall {
  std::string name;
  std::string arguments;  // An object.
};

// Reads "[NAME(KEY=LITERAL, ...), ...]" and removes it from the start of `text`. If `ended`, the
// end of the text may stand in for the closing bracket.
//
// Returns no call unless the whole list is valid. The text is then empty if more text might still
// make it valid.
std::vector<PythonCall> TakePythonCalls(std::string_view& text, bool ended);

// The JSON for `text`, if that is one literal.
std::optional<std::string> PythonToJson(std::string_view text);

// What `text` stands for between the quotes of a string. A faulty escape stays as it is.
std::string UnescapePython(std::string_view text);

}  // namespace lockstep
