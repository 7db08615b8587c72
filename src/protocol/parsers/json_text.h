#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "protocol/parsers/output_parser.h"

namespace lockstep {

// Finds where one JSON value ends, by its quotes and brackets alone. Its first byte is not blank.
// A number or a word ends at a foreign byte, and so does any value at a '<' outside its strings.
class JsonValueScanner {
 public:
  CallStep Take(char byte);

 private:
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

// What `text` stands for, if it is a JSON string.
std::optional<std::string> DecodeJsonString(std::string_view text);

// `text` as it is written between JSON's quotes. It may be any part of a UTF-8 text.
std::string EscapeJson(std::string_view text);

bool IsJson(std::string_view text);

}  // namespace lockstep
