#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/parsers/marker_scanner.h"
#include "protocol/parsers/output_parser.h"
#include "protocol/parsers/output_syntax.h"
#include "protocol/parsers/untyped_arguments.h"
#include "protocol/parsers/xml_entities.h"

namespace lockstep {

// The tags of a call in which each argument is an element.
struct XmlTags {
  enum class Form {
    kOwnLines,    // <function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>
    kAttributes,  // <invoke name="NAME"><parameter name="KEY">VALUE</parameter></invoke>
    kPairs,       // <tool_call>NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>
  };

  // These reach the parser even as special tokens.
  std::vector<std::string_view> Markers() const;

  Form form = Form::kOwnLines;
  // A tag that precedes a name or a key ends before its quote.
  std::string_view function;
  std::string_view function_end;
  std::string_view parameter;
  std::string_view parameter_end;

  // Only kPairs has these. The first may be empty.
  std::string_view name_end;
  std::string_view key_end;
  std::string_view value;

  bool states_types = false;  // A parameter has the attribute string="true" or string="false".
  // The model may leave out `parameter_end`, so another tag at the start of a line ends a value. In
  // kOwnLines, that holds anyway.
  bool end_is_optional = false;
  // A value may stand within <![CDATA[ and ]]>. Any other has XML's entities, and holds no tag.
  bool cdata = false;
  bool python = false;  // Arrays and objects may be Python's literals.
  // The model knows a function as "NAME.*", and may put something in the place of the star.
  bool names_get_suffixes = false;
};

inline constexpr XmlTags kQwenXmlTags{.function = "<function=",
                                      .function_end = "</function>",
                                      .parameter = "<parameter=",
                                      .parameter_end = "</parameter>"};

// Reads one call in XML, from after the tag `function`, and writes its arguments as JSON.
//
// The call is announced with its name. A value that can only be a string streams; another waits for
// its end. Nothing is escaped in these formats, so `parameter_end` ends a value only where another
// tag of the call follows it. XmlTags says where another tag does so too. Neither
// does so inside a string of a value that is JSON.
class XmlCallReader final : public CallReader {
 public:
  // `opening` is the text so far. `outer_end` is the closing tag around the call, if there is one,
  // which ends a call that lacks its own. Borrows `tags` and `syntax`.
  XmlCallReader(std::string opening, const XmlTags& tags, std::string_view outer_end,
                const OutputSyntax& syntax, PartSink& out)
      : out_(out),
        tags_(tags),
        types_(*syntax.types),
        has_entities_(tags.cdata && !syntax.calls_are_bound),
        raw_(std::move(opening)),
        outer_end_(outer_end) {}

  CallStep Take(char byte) override;
  bool Finish() override;

 private:
  enum class State { kName, kAfterName, kBetween, kKey, kValue, kAfterValue };

  CallStep TakeName(char byte);
  CallStep TakeBareName(char byte);
  void Announce(std::string_view name);
  void TakeKey(char byte);
  void BeginValue(std::string_view key, std::optional<bool> is_string);
  void TakeText(std::string_view text);
  bool InsideQuotes() const;
  bool AfterCdata() const { return tags_.cdata && !wrap_end_.empty() && held_ == wrap_end_; }
  CallStep TakeMarker(std::string_view found);
  void AddToValue(std::string_view text);
  void WriteValue(std::string_view text);
  void EndValue();
  void Write(std::string_view json) {
    if (!json.empty()) out_.Put(Part::kArguments, json);
  }

  PartSink& out_;
  const XmlTags& tags_;
  const ParameterTypes& types_;
  bool has_entities_;
  std::string raw_;  // All of the text, until the call is announced.
  std::string_view outer_end_;

  State state_ = State::kName;
  MarkerScanner scanner_;
  std::string name_;
  std::string key_;
  std::optional<UntypedArguments> arguments_;  // Set once the name is known.

  std::string
      closing_;  // In kAfterValue: the closing tag, if it has come, and the blanks around it.
  // A value may be wrapped, in newlines or as CDATA. These are the parts that may still come.
  std::string_view wrap_start_;
  std::string_view wrap_end_;
  std::string held_;    // The end of the text so far, while it may be the start of either.
  std::string indent_;  // The blanks that begin a value, while CDATA may follow.
  XmlEntityDecoder entities_;
};

}  // namespace lockstep
