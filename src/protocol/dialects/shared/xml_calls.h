#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/dialects/shared/tagged_calls.h"
#include "protocol/parsers/xml_call.h"

namespace lockstep {

// A markup whose calls have an element for each argument, in one of the inline forms of XmlTags.
class XmlCalls : public TaggedCalls {
 public:
  struct Layout {
    XmlTags tags;
    // These stand around all of a message's calls, on lines of their own. Both may be empty.
    std::string_view section;
    std::string_view section_end;
    std::string_view gap = "\n";  // What the model writes between the elements of a call.
    // No string under a grammar holds these, apart from the markup's own tags.
    std::vector<std::string_view> excludes;
  };

  // All of the tags are guarded. `list` repeats the section's tags, if there are any.
  XmlCalls(MarkupInfo info, Layout layout, CallList list);

  bool IsShownIn(const ShownCall& prompt) const override;
  std::unique_ptr<CallReader> ReadBody(std::string opening, const OutputSyntax& syntax,
                                       PartSink& out) const final;

 protected:
  std::string TagFor(const Tool& tool) const final;
  void WriteCall(const PastCall& call, PromptText& out) const override;

 private:
  // The text between a name and the first parameter, and between a key and its value.
  std::string AfterName() const;
  std::string AfterKey(bool is_string) const;
  std::string_view quote() const;

  Layout layout_;
};

}  // namespace lockstep
