#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "protocol/parsers/markers.h"
#include "protocol/parsers/output_parser.h"
#include "protocol/parsers/parameter_types.h"

namespace lockstep {

// Reads one call in Qwen's XML, from after "<function=", and writes its arguments as JSON:
//
//   <function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>
//
// The call is announced with its name. A value that can only be a string streams; another waits for
// its end. Nothing is escaped in this format, so </parameter> ends a value only where another tag
// of the call follows it, and another tag does so only at the start of a line.
class XmlCallReader {
 public:
  // `opening` is the text so far. Borrows `types`.
  XmlCallReader(std::string opening, const ParameterTypes& types, PartSink& out)
      : out_(out), types_(types), opening_(std::move(opening)) {}

  CallStep Take(char byte);

  // Call once, after the last byte. Returns whether there was a call; if not, its text is content.
  bool Finish();

 private:
  enum class State { kName, kBetween, kKey, kValue, kAfterValue };

  CallStep TakeName(char byte);
  void TakeKey(char byte);
  void TakeText(std::string_view text);
  CallStep TakeMarker(std::string_view found);
  void AddToValue(std::string_view text);
  void EndValue();
  void Write(std::string_view json) { out_.Put(Part::kArguments, json); }

  PartSink& out_;
  const ParameterTypes& types_;
  std::string opening_;

  State state_ = State::kName;
  MarkerScanner scanner_;
  std::string name_;
  std::string key_;
  bool first_parameter_ = true;

  ParameterType type_;
  std::string value_;          // What is not yet written.
  std::string closing_;        // In kAfterValue: </parameter> and the blanks after it.
  bool value_begun_ = false;   // A newline before the value is markup,
  bool newline_held_ = false;  // and so is one after it.
};

}  // namespace lockstep
