#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "protocol/parsers/json_text.h"
#include "protocol/parsers/output_parser.h"

namespace lockstep {

// Reads a call that is a header with the function's name, and then a JSON object of arguments. The
// call is announced at the brace, and its arguments stream as the model writes them. Blanks and a
// fence of backticks may follow them.
class HeadedCallReader final : public CallReader {
 public:
  // Gives the part of a header that is the name, or nothing if it is no header. The header has no
  // blanks at either end, and blanks around the name do not matter.
  using NameFinder = std::string_view (*)(std::string_view header);

  // `opening` is the text before the header. `end` is the tag after the arguments, if there is one.
  // It is read here only if it follows the header, in a call without arguments.
  HeadedCallReader(std::string opening, NameFinder find_name, std::string_view end, PartSink& out)
      : out_(out), opening_(std::move(opening)), find_name_(find_name), end_(end) {}

  CallStep Take(char byte) override;
  bool Finish() override;

 private:
  enum class State { kHeader, kArguments, kAfterArguments };

  CallStep TakeHeader(char byte);
  // Returns false if `header` names no function.
  bool Announce(std::string_view header);

  PartSink& out_;
  std::string opening_;
  NameFinder find_name_;
  std::string_view end_;

  State state_ = State::kHeader;
  std::string header_;
  JsonValueScanner scanner_;
};

}  // namespace lockstep
