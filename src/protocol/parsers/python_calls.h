#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct PythonCall {
  std::string name;
  std::string arguments;  // An object that ParseJson accepts, spaced as by Python's json.dumps.
};

// Reads "[NAME(KEY=LITERAL, ...), ...]" and removes it from the start of `text`. It evaluates
// nothing. If `ended`, the end of the text may stand in for the closing bracket.
//
// Returns no call unless the whole list is valid. `text` is then empty if more text might still
// make it valid.
//
// JSON's true, false and null count as literals. Tuples and sets become arrays, a key that is not a
// string becomes one, and a decimal number keeps the digits that it was written with.
std::vector<PythonCall> TakePythonCalls(std::string_view& text, bool ended);

}  // namespace lockstep
