#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "protocol/dialects/shared/tagged_calls.h"
#include "protocol/parsers/headed_call.h"

namespace lockstep {

// A markup whose calls are tokens around a name and JSON:
//
//   SECTION CALL BEFORE_NAME name AFTER_NAME {...} AFTER_ARGUMENTS CALL_END SECTION_END
class HeadedCalls : public TaggedCalls {
 public:
  struct Layout {
    std::string_view section;
    std::string_view section_end;
    std::string_view call;
    std::string_view call_end;
    std::string_view before_name;
    std::string_view after_name;
    std::string_view after_arguments;
    std::string_view separator;  // It stands between two calls.
    HeadedCallReader::NameFinder find_name = nullptr;
  };

  // All of the tags are guarded.
  HeadedCalls(MarkupInfo info, const Layout& layout);

  bool IsShownIn(const ShownCall& prompt) const override;
  std::unique_ptr<CallReader> ReadBody(std::string opening, const OutputSyntax& syntax,
                                       PartSink& out) const final;

 protected:
  std::string TagFor(const Tool& tool) const override;
  void WriteCall(const PastCall& call, PromptText& out) const override;

 private:
  Layout layout_;
};

}  // namespace lockstep
