#pragma once

#include <string>
#include <string_view>

#include "protocol/parsers/output_parser.h"

namespace lockstep {

// Reads one string literal of Python, from after its opening quote, and writes its characters as
// they stand between JSON's quotes.
//
// Unlike Python, it lets a line break stand between single quotes, joins the escapes of a surrogate
// pair, and makes U+FFFD of a lone surrogate. It does not know the names in \N{...}.
class PythonStringReader {
 public:
  // Whether these letters may stand before the quote of a string that is not bytes.
  static bool IsPrefix(std::string_view letters);

  PythonStringReader(std::string_view prefix, char quote);

  // Appends to `json` what `byte` makes certain. A faulty escape is foreign, and so is a
  // replacement field in an f-string.
  CallStep Take(char byte, std::string& json);

  // Call this with the byte after the last. If the three make a triple quote, it returns true and
  // the string goes on.
  bool OpensTriple(char byte);

 private:
  enum class Escape { kConsumed, kEndedBefore, kFaulty };

  Escape TakeEscapeLetter(char byte, std::string& json);
  Escape TakeEscapeDigit(char byte, std::string& json);
  void PutByte(char byte, std::string& json);
  void PutCode(char32_t code, std::string& json);
  void EndSurrogate(std::string& json);

  char quote_;
  bool raw_;
  bool formatted_;
  bool triple_ = false;
  bool empty_ = true;

  int quotes_ = 0;  // The length of a run of quotes that may yet close a triple-quoted string.
  char brace_ = 0;  // A brace in an f-string, which the next byte must double.
  bool after_backslash_ = false;
  int digits_left_ = 0;  // Of a numeric escape.
  int base_ = 0;
  char32_t code_ = 0;
  char32_t high_surrogate_ = 0;  // It waits for the other half of its pair.
};

}  // namespace lockstep
