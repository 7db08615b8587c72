#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::grammar {

// A set of Unicode scalar values: surrogates are never in it.
class CharSet {
 public:
  struct Range {
    char32_t first;
    char32_t last;
    auto operator<=>(const Range&) const = default;
  };
  static constexpr char32_t kLast = 0x10FFFF;

  CharSet() = default;
  // The ranges may overlap and be in any order.
  explicit CharSet(std::vector<Range> ranges);

  static CharSet All() { return CharSet({{0, kLast}}); }
  static CharSet Of(std::u32string_view characters);

  CharSet Complement() const;
  CharSet With(const CharSet& other) const;
  CharSet Without(const CharSet& other) const;
  bool Has(char32_t character) const;

  // Ascending, with gaps between them.
  const std::vector<Range>& ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool operator==(const CharSet&) const = default;

 private:
  std::vector<Range> ranges_;
};

// Throws Error unless `text` is UTF-8.
std::u32string Characters(std::string_view text);

}  // namespace lockstep::grammar
