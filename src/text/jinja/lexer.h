#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::jinja {

struct Token {
  enum class Type {
    kText,
    kOutputBegin,  // {{
    kBlockBegin,   // {%
    kTagEnd,       // }} or %}
    kName,
    kString,
    kInteger,
    kFloat,
    kSymbol,
    kEnd,
  };

  Type type;
  std::string text;  // For a string literal, this is its value.
  int line;
};

// The tokens of a template, the last of them kEnd. Comments are dropped, and white space is removed
// as with trim_blocks and lstrip_blocks. On an Error, `line` says where.
std::vector<Token> Tokenize(std::string_view source, int& line);

}  // namespace lockstep::jinja
