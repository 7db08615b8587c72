#include "grammar/char_set.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/utf8.h"

namespace lockstep::grammar {

CharSet::CharSet(std::vector<Range> ranges) {
  const auto append = [this](char32_t first, char32_t last) {
    if (first > last) return;
    if (!ranges_.empty() && first <= ranges_.back().last + 1) {
      ranges_.back().last = std::max(ranges_.back().last, last);
    } else {
      ranges_.push_back({first, last});
    }
  };
  std::ranges::sort(ranges);
  for (const Range& range : ranges) append(range.first, std::min<char32_t>(range.last, 0xD7FF));
  for (const Range& range : ranges) append(std::max<char32_t>(range.first, 0xE000), range.last);
}

CharSet CharSet::Of(std::u32string_view characters) {
  std::vector<Range> ranges;
  for (const char32_t character : characters) ranges.push_back({character, character});
  return CharSet(std::move(ranges));
}

CharSet CharSet::Complement() const {
  std::vector<Range> gaps;
  char32_t next = 0;
  for (const Range& range : ranges_) {
    if (range.first > next) gaps.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  gaps.push_back({next, kLast});
  return CharSet(std::move(gaps));
}

CharSet CharSet::With(const CharSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

CharSet CharSet::Without(const CharSet& other) const {
  return Complement().With(other).Complement();
}

bool CharSet::Has(char32_t character) const {
  const auto range = std::ranges::lower_bound(ranges_, character, {}, &Range::last);
  return range != ranges_.end() && range->first <= character;
}

std::u32string Characters(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) {
    const Utf8Start start = ScanUtf8(text);
    if (start.kind != Utf8Start::Kind::kCharacter) throw Error("It is not valid UTF-8.");
    characters += start.code_point;
    text.remove_prefix(start.size);
  }
  return characters;
}

}  // namespace lockstep::grammar
