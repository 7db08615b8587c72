#pragma once

#include <optional>
#include <string>
#include <utility>

#include "protocol/parsers/json_text.h"
#include "protocol/parsers/output_parser.h"

namespace lockstep {

// Reads one {"name": NAME, "arguments": ARGUMENTS}, from after its opening brace. The members may
// come in any order and among others, and "parameters" may stand for "arguments".
//
// The call is announced once its name is known and its arguments have begun. They then stream as
// the model writes them. An object that ends or breaks before that is put out as content.
class JsonCallReader final : public CallReader {
 public:
  // `opening` is the text up to and including the brace. With `name_suffices`, an object that has
  // only a name is a call too.
  JsonCallReader(std::string opening, bool name_suffices, PartSink& out)
      : out_(out), name_suffices_(name_suffices), raw_(std::move(opening)) {}

  CallStep Take(char byte) override;
  bool Finish() override;

 private:
  enum class State { kBeforeKey, kKey, kBeforeColon, kBeforeValue, kValue, kAfterValue };
  enum class Member { kOther, kName, kArguments, kQuotedArguments };

  CallStep Advance(char byte);
  CallStep TakeKey(char byte);
  void BeginValue(char byte);
  CallStep TakeValue(char byte);
  void EndValue();
  CallStep Close();
  void Report();

  PartSink& out_;
  bool name_suffices_;
  std::string raw_;  // All of the text, until the call is announced.

  State state_ = State::kBeforeKey;
  JsonValueScanner scanner_;
  std::string token_;  // The key or value under way.
  Member member_ = Member::kOther;

  std::string name_;
  std::optional<std::string> arguments_;  // Set once they begin, to the part not yet put out.
  bool arguments_ended_ = false;
  bool announced_ = false;
};

// Reads [CALL, CALL, ...], from after its opening bracket, where a JsonCallReader reads each call.
// An empty list says that there is no call, and is dropped. The list ends at an item that is no
// call.
class JsonCallListReader final : public CallReader {
 public:
  // `opening` is the text up to and including the bracket.
  JsonCallListReader(std::string opening, PartSink& out) : out_(out), raw_(std::move(opening)) {}

  CallStep Take(char byte) override;
  bool Finish() override;

 private:
  // Returns whether the item was a call.
  bool EndItem();

  PartSink& out_;
  std::string raw_;  // The text before the first item, which is content if that is no call.
  std::optional<JsonCallReader> item_;
  bool is_markup_ = false;  // The list has had a call, or has closed without any item.
};

}  // namespace lockstep
