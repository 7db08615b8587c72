#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "protocol/parsers/json_text.h"
#include "protocol/parsers/marker_scanner.h"
#include "protocol/parsers/output_parser.h"

namespace lockstep {

// Reads call:NAME{KEY:VALUE,...}, in the notation of text/gemma_literal.h, and streams its
// arguments as JSON. The call is announced at its brace.
//
// Models lapse into JSON's quotes and Python's None, which are read too. Any other bare text is a
// string.
class GemmaCallReader final : public CallReader {
 public:
  // `opening` is the text before "call:".
  GemmaCallReader(std::string opening, PartSink& out) : out_(out), opening_(std::move(opening)) {}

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
  void Write(std::string_view json) {
    if (!json.empty()) out_.Put(Part::kArguments, json);
  }

  PartSink& out_;
  std::string opening_;

  State state_ = State::kName;
  std::string token_;    // The name, the bare word or the start of a quote that is under way.
  std::string closers_;  // The brackets that are due, the innermost last.
  bool in_key_ = false;
  std::string_view separator_;  // It is written once another item follows.
  MarkerScanner scanner_;
  JsonValueScanner json_;
};

}  // namespace lockstep
