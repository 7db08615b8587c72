#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "grammar/grammar_state.h"
#include "text/vocabulary.h"

namespace xgrammar {
class GrammarMatcher;
}  // namespace xgrammar

namespace lockstep::grammar {

// The grammar of an array with uniqueItems allows this byte once after its bracket and after each
// comma. It is never written: that it could be is how DistinctItems knows such an array.
inline constexpr std::string_view kUniqueMark = "\x01";

// The tokens that hold a comma or the mark.
std::vector<TokenId> SeparatingTokens(const Vocabulary& vocabulary);

// Enforces uniqueItems, which no grammar can, by following one output beside its matcher. The
// grammar gives each item one spelling, so two items are equal exactly if their bytes are.
//
// The methods leave the matcher where it was, which must be at the end of the accepted output.
class DistinctItems {
 public:
  // Call this before the matcher accepts `bytes`.
  void Accept(xgrammar::GrammarMatcher& matcher, std::string_view bytes);

  // Whether `bytes`, which the matcher accepts, can be followed by an end without a repeat. `depth`
  // counts the steps of the search that has led here.
  bool Allows(xgrammar::GrammarMatcher& matcher, std::string_view bytes, int depth = 0);

  // The tokens of `mask` that hold the mark, repeat an item or leave no way but to repeat one.
  // `separating` is the result of SeparatingTokens().
  std::vector<TokenId> Repeating(xgrammar::GrammarMatcher& matcher, const TokenMask& mask,
                                 const Vocabulary& vocabulary, std::span<const TokenId> separating);

 private:
  // Finds the items of one array in a text that grows by a byte at a time.
  class OpenArray {
   public:
    enum class Step { kPlain, kComma, kClosed, kRepeat };

    // Reads the last byte of `text`.
    Step Read(std::string_view text);
    // Whether the item that is under way or due could still equal an earlier one.
    bool MayRepeat(std::string_view text) const;
    bool in_string() const { return in_string_; }

   private:
    enum class Place { kBeforeItem, kInItem, kAfterItem };

    // The item under way ends where `text` does.
    Step EndItem(std::string_view text);

    std::vector<std::pair<std::size_t, std::size_t>> items_;  // Their starts and lengths.
    Place place_ = Place::kBeforeItem;
    std::size_t start_ = 0;
    int depth_ = 0;
    bool in_string_ = false;
    bool escaped_ = false;
  };

  class Trial;

  bool MayRepeat() const;
  bool CanDiffer(xgrammar::GrammarMatcher& matcher, int depth);
  // Returns false at a repeat. `is_marked` tells whether the mark may follow so many of the bytes.
  template <typename IsMarked>
  bool Read(std::string_view bytes, IsMarked is_marked);

  std::string text_;               // The output, at least since the first of arrays_ opened.
  std::vector<OpenArray> arrays_;  // The outermost first.
};

}  // namespace lockstep::grammar
