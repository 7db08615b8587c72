#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "protocol/parsers/json_text.h"
#include "protocol/parsers/marker_scanner.h"
#include "protocol/parsers/output_parser.h"
#include "protocol/parsers/parameter_types.h"

namespace lockstep {

// Reads call:NAME{KEY:VALUE,...}, in the notation of text/gemma_literal.h, and streams its
// arguments as JSON. The call is announced at its brace.
//
// Models lapse into JSON's quotes, Python's None and parentheses around the arguments, which are
// read too. Any other bare text is a string. An argument is read with or without quotes if the
// schema allows only that.
class GemmaCallReader final : public CallReader {
 public:
  // `opening` is the text before "call:". Borrows `types`.
  GemmaCallReader(std::string opening, const ParameterTypes& types, PartSink& out)
      : out_(out), types_(types), opening_(std::move(opening)) {}

  CallStep Take(char byte) override;
  bool Finish() override;

 private:
  enum class State { kName, kBefore, kWord, kQuote, kString, kJsonString, kAfter };

  CallStep TakeName(char byte);
  CallStep TakeBefore(char byte);
  CallStep TakeWord(char byte);
  CallStep TakeAfter(char byte);
  void Open(char bracket);
  CallStep Close(char bracket);
  void EndString();
  std::string WordValue() const;
  void Write(std::string_view json);
  bool at_top() const { return closers_.size() == 1; }

  PartSink& out_;
  const ParameterTypes& types_;
  const ArgumentSchema* schema_ = nullptr;
  std::string opening_;

  State state_ = State::kName;
  std::string token_;    // The name, the bare word or the start of a quote that is under way.
  std::string closers_;  // The brackets that are due, the innermost last.
  bool in_parentheses_ = false;  // One stands for the outermost brace.
  int word_depth_ = 0;           // The parentheses that are open in a bare word.
  bool in_key_ = false;
  std::string item_;  // The JSON of an argument's key, or of its string while that is held.
  bool holds_string_ = false;  // The argument must not be a string, so it may become another value.
  unsigned allowed_ = 0;       // The types that the argument may have.
  std::string_view separator_;  // It is written once another item follows.
  MarkerScanner scanner_;
  JsonValueScanner json_;
};

}  // namespace lockstep
