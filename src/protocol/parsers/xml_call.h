#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/parsers/marker_scanner.h"
#include "protocol/parsers/output_parser.h"
#include "protocol/parsers/parameter_types.h"
#include "protocol/parsers/untyped_arguments.h"

namespace lockstep {

// Reads one call in XML, from after "<function=", and writes its arguments as JSON:
//
//   <function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>
//
// The call is announced with its name. A value that can only be a string streams; another waits for
// its end. Nothing is escaped in this format, so </parameter> ends a value only where another tag
// of the call follows it, and another tag does so only at the start of a line. Neither does
// so inside a string of a value that is JSON.
class XmlCallReader final : public CallReader {
 public:
  static constexpr std::string_view kFunction = "<function=";
  static constexpr std::string_view kFunctionEnd = "</function>";
  static constexpr std::string_view kParameter = "<parameter=";
  static constexpr std::string_view kParameterEnd = "</parameter>";

  static std::vector<std::string_view> Markers() {
    return {kFunction, kFunctionEnd, kParameter, kParameterEnd};
  }

  // `opening` is the text so far. `outer_end` is the closing tag around the call, which ends a call
  // that lacks </function>. Borrows `types`.
  XmlCallReader(std::string opening, std::string_view outer_end, const ParameterTypes& types,
                PartSink& out)
      : out_(out), types_(types), opening_(std::move(opening)), outer_end_(outer_end) {}

  CallStep Take(char byte) override;
  bool Finish() override;

 private:
  enum class State { kName, kBetween, kKey, kValue, kAfterValue };

  CallStep TakeName(char byte);
  void TakeKey(char byte);
  void TakeText(std::string_view text);
  CallStep TakeMarker(std::string_view found);
  void AddToValue(std::string_view text);
  void EndValue();
  void Write(std::string_view json) {
    if (!json.empty()) out_.Put(Part::kArguments, json);
  }

  PartSink& out_;
  const ParameterTypes& types_;
  std::string opening_;
  std::string_view outer_end_;

  State state_ = State::kName;
  MarkerScanner scanner_;
  std::string name_;
  std::string key_;
  std::optional<UntypedArguments> arguments_;  // Set once the name is known.

  std::string closing_;           // In kAfterValue: </parameter> and the blanks after it.
  bool value_begun_ = false;      // Until then, a newline belongs to the markup.
  bool newline_pending_ = false;  // A newline is held back, since the last one is markup too.
};

}  // namespace lockstep
