#pragma once

#include <span>
#include <vector>

#include "draft/drafter.h"

namespace lockstep {

// Prompt lookup: finds the longest earlier occurrence of the text's last tokens, the latest of
// equals, and proposes what followed it.
//
// It keeps no index. A scan reads four bytes for each token of context, where attention reads
// thousands.
class NgramDrafter final : public Drafter {
 public:
  NgramDrafter(int shortest_match, int longest_match)
      : shortest_match_(shortest_match), longest_match_(longest_match) {}

  std::vector<Draft> Propose(std::span<const DraftQuery> queries) override;

 private:
  Draft Lookup(std::span<const TokenId> tokens, int limit) const;

  int shortest_match_;
  int longest_match_;
};

}  // namespace lockstep
