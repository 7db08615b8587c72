#pragma once

#include <string_view>

#include "draft/drafter.h"

namespace lockstep {

// Prompt lookup: finds the longest earlier occurrence of the text's last tokens, the latest of
// equals, and proposes what followed it.
//
// Its time does not grow with the context: it considers only so many of the latest matches, and
// looks for one that is too short for the index only in the most recent text.
class NgramDrafter final : public Drafter {
 public:
  NgramDrafter(int shortest_match, int longest_match)
      : shortest_match_(shortest_match), longest_match_(longest_match) {}

  std::string_view name() const override { return "ngram"; }
  Draft Propose(const DraftQuery& query) override;

 private:
  int shortest_match_;
  int longest_match_;
};

}  // namespace lockstep
