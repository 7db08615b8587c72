#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "protocol/parsers/output_parser.h"

namespace lockstep {

// Reads [NAME(KEY=LITERAL, ...), ...] from after its opening bracket, where a tag has made it
// certain that calls follow. A call is announced at its parenthesis. An argument that is a string
// streams, and another waits for its end, and is a string if it is no literal.
//
// Models often fail to escape a quote, so one ends a string only where the rest of a list follows.
class PythonCallListReader final : public CallReader {
 public:
  // `opening` is the text up to and including the bracket.
  PythonCallListReader(std::string opening, PartSink& out) : out_(out), raw_(std::move(opening)) {}

  CallStep Take(char byte) override;
  bool Finish() override;

 private:
  enum class State {
    kName,
    kKey,
    kBeforeValue,
    kLiteral,
    kOpeningQuotes,
    kString,
    kAfterQuote,
    kAfterCall
  };
  // How much of what can follow a string has come after a quote.
  enum class Sequel { kNothing, kComma, kKey, kAfterKey, kCallEnd, kNextName, kWhole, kOther };

  static Sequel Advance(Sequel sequel, char byte);

  CallStep Step(char byte);
  CallStep TakeName(char byte);
  CallStep TakeKey(char byte);
  CallStep TakeLiteral(char byte);
  CallStep TakeOpeningQuotes(char byte);
  void TakeString(char byte);
  CallStep TakeAfterQuote(char byte);
  void ResumeString();
  void EndString();
  void Write(std::string_view json) {
    if (!json.empty()) out_.Put(Part::kArguments, json);
  }

  PartSink& out_;
  std::string raw_;  // All of the text, until the first call is announced.
  bool called_ = false;
  bool has_argument_ = false;

  State state_ = State::kName;
  std::string token_;  // The name, key or literal under way, or what is held of a string.
  int depth_ = 0;      // The brackets that are open in a literal.
  char quote_ = 0;     // Set inside a string.
  int quotes_ = 1;     // How many quotes end it: one, or three.
  int run_ = 0;        // How many have just come in a row.
  bool escaped_ = false;
  std::size_t escape_left_ = 0;  // This many more bytes may belong to an escape.
  Sequel sequel_ = Sequel::kNothing;
  std::string after_quote_;
};

}  // namespace lockstep
