#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "grammar/constraint.h"
#include "text/tokenizer.h"

namespace lockstep {

// Finds the markers that end reasoning in an output's text, as a parser does, for a tokenizer that
// has no single token for them and so can spell them in many ways. Immutable.
//
// `begun` is the longest start of a marker that the text so far ends with.
class SpeltMarkers {
 public:
  enum class Found { kNothing, kEnd, kImplicitEnd };

  // `implicit_end` is the text of the gate's implicit end, or empty. Borrows the tokenizer.
  SpeltMarkers(const Tokenizer& tokenizer, const ReasoningGate& gate,
               std::string_view implicit_end);

  // Reads `token` up to the end of the first marker, and updates `begun`.
  Found Read(TokenId token, std::string& begun) const;

  // The tokens after which a grammar could not start where the parser's answer does. Those that
  // complete the implicit end are among them unless the answer `may_begin_implicitly`.
  std::vector<TokenId> Barred(const std::string& begun, bool may_begin_implicitly) const;

  // One spelling of the implicit end, which stands in for the model's own.
  std::span<const TokenId> implicit_tokens() const { return implicit_tokens_; }

 private:
  // Removes from `bytes` what it reads.
  Found Scan(std::string_view& bytes, std::string& begun) const;

  const Vocabulary& vocabulary_;
  std::string end_;
  std::string implicit_end_;
  std::vector<TokenId> implicit_tokens_;
  std::vector<TokenId> suspects_;  // Only these can be barred.
};

}  // namespace lockstep
