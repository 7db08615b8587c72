#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "protocol/parsers/output_parser.h"
#include "protocol/parsers/python_string.h"

namespace lockstep {

// Reads the keyword arguments of a call in Python, from after its opening parenthesis, and writes
// them as a JSON object that is spaced as by Python's json.dumps. It evaluates nothing.
//
// A value is a literal, or one of JSON's true, false and null. Tuples and sets become arrays, a key
// that is not a string becomes one, and a decimal number keeps the digits that it was written with.
class PythonArgumentsReader {
 public:
  // The closing parenthesis is the last byte. Nothing may be taken after it, or after a foreign
  // one.
  CallStep Take(char byte);

  // The JSON that has become certain since the last call. There is none before the first "KEY=" or
  // the closing parenthesis. Strings stream, unless they are keys or begin a tuple or a set.
  std::string TakeJson();

  // After a foreign byte, the words before it that the JSON lacks.
  std::string unread() const { return keyword_ + word_; }

 private:
  enum class State {
    kBeforeKeyword,
    kAfterKeyword,
    kBeforeItem,   // A value or a closing bracket comes next.
    kBeforeValue,  // A value must come next.
    kString,
    kAfterString,  // Another string would continue this one, so its closing quote is not written.
    kAfterValue,
  };

  // An open bracket. What "(" and "{" stand for is unknown until their first item ends.
  struct Bracket {
    enum class Kind { kUnknown, kArray, kObject };

    char closer;
    Kind kind;
    // While the JSON of the current item is held back to be amended, where in json_ it begins.
    std::optional<std::size_t> item;
  };

  bool BeginValue();
  bool BeginString(char quote);
  bool EndWord();
  CallStep TakeSign(char sign);
  bool TakeEquals();
  bool Open(char opener);
  bool TakeColon();
  bool TakeComma();
  bool Close(char closer);
  void Hold(std::size_t item);
  void Release();
  void Decide(Bracket::Kind kind);

  State state_ = State::kBeforeKeyword;
  std::string json_;
  std::vector<Bracket> brackets_;
  int holding_ = 0;  // The number of brackets that hold back an item.
  bool has_arguments_ = false;
  bool comma_due_ = false;  // A comma is written only once an item follows it.
  bool in_comment_ = false;

  std::string word_;  // A keyword, a number, a constant or a string's prefix, until it ends.
  std::string keyword_;
  std::optional<PythonStringReader> string_;
};

}  // namespace lockstep
