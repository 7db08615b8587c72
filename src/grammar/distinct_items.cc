#include "grammar/distinct_items.h"

#include <algorithm>
#include <bitset>

#include "base/lines.h"
#include "grammar/lookahead.h"

namespace lockstep::grammar {
namespace {

// Moves a matcher along a text, but only as far as a question needs.
class MarkProbe {
 public:
  MarkProbe(xgrammar::GrammarMatcher& matcher, std::string_view text)
      : matcher_(matcher), lookahead_(matcher), text_(text) {}

  bool AdvanceTo(std::size_t end) {
    const std::size_t begin = std::exchange(position_, end);
    return lookahead_.Advance(std::string(text_.substr(begin, end - begin)));
  }

  // Free text takes the mark too, but it also takes a second one.
  bool IsMarkedAt(std::size_t end) {
    if (!AdvanceTo(end)) return false;
    const std::string mark(kUniqueMark);
    Lookahead marks(matcher_);
    return marks.Advance(mark) && !marks.Advance(mark);
  }

 private:
  xgrammar::GrammarMatcher& matcher_;
  Lookahead lookahead_;
  std::string_view text_;
  std::size_t position_ = 0;
};

bool IsJsonSpace(char byte) { return kBlanks.find(byte) != std::string_view::npos; }

}  // namespace

std::vector<TokenId> SeparatingTokens(const Vocabulary& vocabulary) {
  const std::string wanted = std::string(kUniqueMark) + ',';
  std::vector<TokenId> tokens;
  for (int index = 0; index < vocabulary.size(); ++index) {
    if (vocabulary.Bytes(TokenId{index}).find_first_of(wanted) != std::string_view::npos) {
      tokens.push_back(TokenId{index});
    }
  }
  return tokens;
}

DistinctItems::OpenArray::Step DistinctItems::OpenArray::Read(std::string_view text) {
  const char byte = text.back();
  const bool delimits = IsJsonSpace(byte) || byte == ',' || byte == ']';
  if (place_ == Place::kBeforeItem && !delimits) {
    place_ = Place::kInItem;
    start_ = text.size() - 1;
  }
  if (place_ == Place::kInItem) {
    if (in_string_) {
      if (std::exchange(escaped_, false)) return Step::kPlain;
      escaped_ = byte == '\\';
      in_string_ = byte != '"';
      return in_string_ || depth_ > 0 ? Step::kPlain : EndItem(text);
    }
    if (depth_ > 0 || !delimits) {
      in_string_ = byte == '"';
      if (byte == '[' || byte == '{') ++depth_;
      return (byte == ']' || byte == '}') && --depth_ == 0 ? EndItem(text) : Step::kPlain;
    }
    // A number or a word ends only with the byte after it.
    if (EndItem(text.substr(0, text.size() - 1)) == Step::kRepeat) return Step::kRepeat;
  }
  if (byte != ',') return IsJsonSpace(byte) ? Step::kPlain : Step::kClosed;
  place_ = Place::kBeforeItem;
  return Step::kComma;
}

DistinctItems::OpenArray::Step DistinctItems::OpenArray::EndItem(std::string_view text) {
  const std::string_view item = text.substr(start_);
  for (const auto& [start, length] : items_) {
    if (text.substr(start, length) == item) return Step::kRepeat;
  }
  items_.emplace_back(start_, item.size());
  place_ = Place::kAfterItem;
  return Step::kPlain;
}

bool DistinctItems::OpenArray::MayRepeat(std::string_view text) const {
  if (place_ != Place::kInItem) return place_ == Place::kBeforeItem && !items_.empty();
  return std::ranges::any_of(items_, [&](const auto& item) {
    return text.substr(item.first, item.second).starts_with(text.substr(start_));
  });
}

// Takes back what is read during its life.
class DistinctItems::Trial {
 public:
  explicit Trial(DistinctItems& items)
      : items_(items), arrays_(items.arrays_), length_(items.text_.size()) {}
  ~Trial() {
    items_.arrays_ = std::move(arrays_);
    items_.text_.resize(length_);
  }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

 private:
  DistinctItems& items_;
  std::vector<OpenArray> arrays_;
  std::size_t length_;
};

bool DistinctItems::MayRepeat() const {
  return std::ranges::any_of(arrays_,
                             [&](const OpenArray& array) { return array.MayRepeat(text_); });
}

template <typename IsMarked>
bool DistinctItems::Read(std::string_view bytes, IsMarked is_marked) {
  using Step = OpenArray::Step;
  for (std::size_t end = 1; end <= bytes.size(); ++end) {
    text_ += bytes[end - 1];
    for (auto array = arrays_.begin(); array != arrays_.end();) {
      const Step step = array->Read(text_);
      if (step == Step::kRepeat) return false;
      // Without the mark, the text has turned out to belong to a branch that allows repeats.
      const bool over = step == Step::kClosed || (step == Step::kComma && !is_marked(end));
      array = over ? arrays_.erase(array) : array + 1;
    }
    if (bytes[end - 1] == '[' && !bytes.substr(end).starts_with(']') && is_marked(end)) {
      arrays_.emplace_back();
    }
  }
  return true;
}

void DistinctItems::Accept(xgrammar::GrammarMatcher& matcher, std::string_view bytes) {
  if (arrays_.empty()) text_.clear();
  MarkProbe probe(matcher, bytes);
  Read(bytes, [&](std::size_t end) { return probe.IsMarkedAt(end); });
}

bool DistinctItems::Allows(xgrammar::GrammarMatcher& matcher, std::string_view bytes, int depth) {
  const Trial trial(*this);
  MarkProbe probe(matcher, bytes);
  if (!Read(bytes, [&](std::size_t end) { return probe.IsMarkedAt(end); })) return false;
  return !MayRepeat() || (probe.AdvanceTo(bytes.size()) && CanDiffer(matcher, depth + 1));
}

// The search leaves the earlier items at the first byte that differs, so it visits only their
// prefixes, and it takes forced text in one step.
bool DistinctItems::CanDiffer(xgrammar::GrammarMatcher& matcher, int depth) {
  constexpr int kMaxDepth = 256;
  if (depth == kMaxDepth) return true;
  if (const std::string forced = matcher.FindJumpForwardString(); !forced.empty()) {
    return Allows(matcher, forced, depth);
  }
  bool has_way = false;
  constexpr int kSpace = 0x20;
  for (int code = arrays_.back().in_string() ? kSpace : kSpace + 1; code <= 0xFF; ++code) {
    const std::string byte(1, static_cast<char>(code));
    if (!Lookahead(matcher).Advance(byte)) continue;
    if (Allows(matcher, byte, depth)) return true;
    has_way = true;
  }
  if (has_way) return false;
  // White space makes no difference, so it is tried only where the grammar demands it.
  for (const char space : kBlanks) {
    if (Lookahead(matcher).Advance({space})) return Allows(matcher, {&space, 1}, depth);
  }
  return false;
}

std::vector<TokenId> DistinctItems::Repeating(xgrammar::GrammarMatcher& matcher,
                                              const TokenMask& mask, const Vocabulary& vocabulary,
                                              std::span<const TokenId> separating) {
  std::vector<TokenId> repeating;
  const auto check = [&](TokenId token) {
    if (!Contains(mask, token)) return;
    const std::string_view bytes = vocabulary.Bytes(token);
    if (bytes.find(kUniqueMark) != std::string_view::npos || !Allows(matcher, bytes)) {
      repeating.push_back(token);
    }
  };
  std::ranges::for_each(separating, check);
  if (!MayRepeat()) return repeating;

  // Any other token can repeat an item only if its first byte keeps to one.
  std::bitset<256> keeps_to_item;
  for (std::size_t code = 0; code < keeps_to_item.size(); ++code) {
    const Trial trial(*this);
    const char byte = static_cast<char>(code);
    keeps_to_item[code] = !Read({&byte, 1}, [](std::size_t) { return true; }) || MayRepeat();
  }
  for (int index = 0; index < vocabulary.size(); ++index) {
    const std::string_view bytes = vocabulary.Bytes(TokenId{index});
    if (!bytes.empty() && keeps_to_item[static_cast<unsigned char>(bytes[0])])
      check(TokenId{index});
  }
  return repeating;
}

}  // namespace lockstep::grammar
