#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "protocol/dialects/markup.h"

namespace lockstep {

// A markup in which reasoning comes first and a tag ends it. The opening tag may be missing, since
// many prompts end with it.
class TaggedReasoning final : public ReasoningMarkup {
 public:
  struct Rules {
    std::string_view open;
    std::string_view close;
    bool ended_by_call = false;      // The tag that opens a call ends reasoning too.
    bool can_be_turned_off = false;  // The model does not reason if `enable_thinking` is false.
  };

  // Both tags are guarded.
  TaggedReasoning(int id, std::vector<std::string_view> names, Rules rules);

  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& syntax,
                                           PartSink& next) const override;
  bool StartsInAnswer(const ReplyOpening& opening) const override;
  std::string_view BegunIn(const ReplyOpening& opening) const override;
  bool IsSpeltIn(std::string_view constraint) const override;
  std::string_view ImplicitEnd(const OutputSyntax& syntax) const override;
  std::vector<ReasoningGate> Gates(const GateOptions& options, const OutputSyntax& syntax,
                                   const Tokenizer& tokenizer) const override;
  std::string_view padding() const override { return "\n\n"; }

 private:
  Rules rules_;
};

}  // namespace lockstep
