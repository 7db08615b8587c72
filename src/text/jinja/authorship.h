#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "text/prompt_text.h"

namespace lockstep::jinja {

// Knows, by their addresses, which bytes of one rendering's strings are quoted. A substring thus
// keeps its author with no work at all, and StringBuilder carries authors over to every copy, so no
// filter can pass a user's text off as the template's.
class Authorship {
 public:
  static constexpr std::size_t kBytesPerStretch = 64;

  // `bytes` must not be marked yet, and must be forgotten before their memory is reused. Returns
  // whether they begin a new stretch, and do not just lengthen one.
  bool Mark(std::string_view bytes, Author author);

  // `buffer` is the whole of a string.
  void Forget(std::string_view buffer);

  // The quoted parts of `text`, by their offsets in it.
  std::vector<Quotation> Find(std::string_view text) const;

 private:
  struct Stretch {
    std::size_t size;
    Author author;
  };

  std::map<std::uintptr_t, Stretch> stretches_;  // By the address of the first byte. Disjoint.
};

}  // namespace lockstep::jinja
