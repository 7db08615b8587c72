#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "protocol/dialects/markup.h"

namespace lockstep {

// A markup in which reasoning comes first and a tag ends it.
class TaggedReasoning final : public ReasoningMarkup {
 public:
  // When the model reasons, unless the prompt ends with one of the tags.
  enum class When {
    kAlways,
    kUnlessDisabled,  // Unless `enable_thinking` is false or null.
    kUnlessDeclined,  // Unless the request sets `thinking` or `enable_thinking`, and neither is
                      // true.
    kIfAsked,         // If one of those two is true.
  };

  struct Rules {
    std::string_view open;
    std::string_view close;
    std::string_view label;  // It follows the opening tag, and is no part of the reasoning.
    When when = When::kAlways;
    // The model may answer at once, so there is no reasoning without the opening tag. Otherwise
    // that tag may be missing, since many prompts end with it.
    bool optional = false;
    bool ended_by_call = false;  // The tag that opens a call ends reasoning too.
    // The opening tag begins reasoning anywhere outside a call, a stray closing tag is dropped, and
    // the label alone opens a reply's reasoning. None of this holds in an answer that is bound.
    bool recurs = false;
    std::string_view quote;  // With `recurs`, the tag on either side of a string in a call.
    bool can_stand_in = false;
    std::string_view padding = "\n\n";
  };

  // Both tags are guarded.
  TaggedReasoning(MarkupInfo info, const Rules& rules);

  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& syntax,
                                           PartSink& next) const override;
  bool StartsInAnswer(const ReplyOpening& opening) const override;
  bool IsOpenedBy(const ReplyOpening& opening) const override;
  bool can_stand_in() const override { return rules_.can_stand_in; }
  std::string_view BegunIn(const ReplyOpening& opening) const override;
  bool IsSpeltIn(std::string_view constraint) const override;
  std::string_view ImplicitEnd(const OutputSyntax& syntax) const override;
  std::vector<ReasoningGate> Gates(const GateOptions& options, const OutputSyntax& syntax,
                                   const Tokenizer& tokenizer) const override;
  std::string_view padding() const override { return rules_.padding; }

 private:
  Rules rules_;
};

}  // namespace lockstep
