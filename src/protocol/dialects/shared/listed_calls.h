#pragma once

#include <memory>
#include <string>

#include "protocol/dialects/shared/tagged_calls.h"

namespace lockstep {

// A markup whose calls are a JSON list after a tag: [{"name": NAME, "arguments": {...}}, ...]
class ListedCalls : public TaggedCalls {
 public:
  // Unless the opening tag ends with the list's bracket, that is the one start of a body.
  using TaggedCalls::TaggedCalls;

  bool IsShownIn(const ShownCall& prompt) const override;
  std::unique_ptr<CallReader> ReadBody(std::string opening, const OutputSyntax& syntax,
                                       PartSink& out) const override;

 protected:
  std::string TagFor(const Tool& tool) const override;
  void WriteCall(const PastCall& call, PromptText& out) const final;
};

}  // namespace lockstep
