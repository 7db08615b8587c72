#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// The JSON for a number or a constant of Python, or for one of JSON's own constants.
std::optional<std::string> PythonWordToJson(std::string_view word);

// Reads one string literal, removes it from the start of `text` and returns its characters. `text`
// begins at the opening quote, and `prefix` holds the letters before that. Bytes, a faulty escape,
// \N{...} and a replacement field give nothing. So does an unfinished string, which empties `text`.
//
// Unlike Python, it lets a line break stand between single quotes, joins the escapes of a surrogate
// pair, and makes U+FFFD of a lone surrogate.
std::optional<std::string> TakePythonString(std::string_view prefix, std::string_view& text);

}  // namespace lockstep
