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
    std::string_view close;
    // What a body may begin with: one character, which follows the opening tag and any blanks, or,
    // with `open_is_optional`, the one marker, which begins a call wherever it stands.
    std::vector<std::string_view> body_starts;
    bool open_is_optional = false;
    std::vector<std::string_view> body_markers;  // These reach the parser even as special tokens.
  };

  TaggedCalls(MarkupInfo info, Tags tags);

  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& syntax, PartSink& next) const final;
  std::string Grammar(const AllowedCalls& allowed) const final;
  std::string_view opening_tag() const final { return tags_.open; }

  const Tags& tags() const { return tags_; }

  // Makes the reader of one body. `opening` is the call's text up to and including its start.
  virtual std::unique_ptr<CallReader> ReadBody(std::string opening, const OutputSyntax& syntax,
                                               PartSink& out) const = 0;

 protected:
  // The grammar of one call, tags included, as a structural::Tag().
  virtual std::string TagFor(const Tool& tool) const = 0;

 private:
  Tags tags_;
};

}  // namespace lockstep
