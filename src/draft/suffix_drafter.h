#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "draft/drafter.h"

namespace lockstep {

struct SuffixOptions {
  int longest_match = 24;
  int max_replies = 10'000;
  int max_tokens = 1 << 20;
  // Keys the hash. A client that knew it could fill the chain of a guess at another client's text,
  // and tell from its own drafts whether the guess was right.
  std::uint64_t secret = 0;
};

// Drafts from earlier replies under the same cache salt: finds the places whose text ends most like
// the request's, and follows the majority of them. Forgets the oldest replies first, and takes
// about 24 bytes for each token that it may keep.
class SuffixDrafter final : public Drafter {
 public:
  explicit SuffixDrafter(const SuffixOptions& options);

  std::string_view name() const override { return "suffix"; }
  Draft Propose(const DraftQuery& query) override;
  void Remember(const DraftQuery& finished) override;

 private:
  // Places are numbered from 1 through all replies ever remembered. Those with the same hash of
  // their last few tokens are chained, the newest first.
  using Place = std::int64_t;

  struct Reply {
    Place first = 0;
    std::string salt;
    std::vector<TokenId> tokens;
    std::vector<Place> previous;  // For each token.
  };

  Place& Newest(std::string_view salt, std::span<const TokenId> text);

  SuffixOptions options_;
  std::deque<Reply> replies_;
  Place next_ = 1;
  std::vector<Place> newest_;  // By hash.
};

}  // namespace lockstep
