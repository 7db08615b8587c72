#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/ids.h"

namespace lockstep {

// The bytes that each token stands for. Immutable, so any thread may read it.
class Vocabulary {
 public:
  struct Entry {
    std::string bytes;  // Not necessarily whole characters.
    bool special = false;
  };

  // With `strips_first_space`, a space that opens a whole text was added by the tokenizer.
  explicit Vocabulary(std::vector<Entry> entries, bool strips_first_space = false)
      : entries_(std::move(entries)), strips_first_space_(strips_first_space) {}

  int size() const { return Count(entries_); }
  bool strips_first_space() const { return strips_first_space_; }

  // A model's head can have more rows than there are tokens. Those ids have no bytes.
  std::string_view Bytes(TokenId token) const {
    return Has(token) ? std::string_view(entries_[ToIndex(token)].bytes) : std::string_view();
  }
  bool IsSpecial(TokenId token) const { return Has(token) && entries_[ToIndex(token)].special; }

 private:
  bool Has(TokenId token) const { return ToIndex(token) >= 0 && ToIndex(token) < size(); }

  std::vector<Entry> entries_;
  bool strips_first_space_;
};

}  // namespace lockstep
