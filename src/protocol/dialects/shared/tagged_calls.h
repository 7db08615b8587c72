#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/dialects/markup.h"

namespace lockstep {

// A markup whose calls stand between two tags, anywhere in an answer. A subclass supplies the body.
//
// If an output is read for two such markups with the same tags, one stage reads both. A stage for
// each would take the other's string arguments for markup.
class TaggedCalls : public CallMarkup {
 public:
  struct Tags {
    std::string_view open;
    std::string_view close;  // It is empty if nothing ends the calls but their bodies.
    // What a body may begin with, after the opening tag and any blanks: characters, or one marker.
    // With `open_is_optional`, that begins a call wherever it stands. Without any, all text does.
    std::vector<std::string_view> body_starts;
    bool open_is_optional = false;
    std::vector<std::string_view> body_markers;  // These reach the parser even as special tokens.
    std::string_view body_end;                   // A tag after each body, which its reader leaves.
    std::string_view other_open;                 // It is read like `open`, but never written.
  };

  // If `list` has an opening, which begins with the opening tag, all calls stand within it.
  // Otherwise each call has the tags around it.
  TaggedCalls(MarkupInfo info, Tags tags, CallList list = {});

  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& syntax,
                                           PartSink& next) const override;
  std::string Grammar(const AllowedCalls& allowed) const override;
  std::string_view opening_tag() const final { return tags_.open; }
  std::string_view closing_tag() const final { return tags_.close; }

  const Tags& tags() const { return tags_; }

  // Makes the reader of one body. `opening` is the call's text up to and including its start, if
  // the markup lists such starts.
  virtual std::unique_ptr<CallReader> ReadBody(std::string opening, const OutputSyntax& syntax,
                                               PartSink& out) const = 0;

 protected:
  // The grammar of one call without the text of the list, as a structural::Tag().
  virtual std::string TagFor(const Tool& tool) const = 0;

  // The tool's name. Throws RequestError unless it can be written without escapes.
  static const std::string& BareName(const Tool& tool);

 private:
  Tags tags_;
};

}  // namespace lockstep
