#include "text/bpe/character_map.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include <utf8proc.h>

#include "text/bpe/base64.h"
#include "text/bpe/rewriter.h"
#include "text/utf8.h"

namespace lockstep::bpe {
namespace {

constexpr std::uint32_t kIsValue = 1U << 31;
constexpr std::size_t kMaxReplacementBytes = 64;

std::uint32_t OffsetToChildren(std::uint32_t unit) { return (unit >> 10) << ((unit & 0x200) >> 6); }

std::string_view TakeGrapheme(std::string_view& text) {
  Utf8Start last = ScanUtf8(text);
  std::size_t size = last.size;
  for (utf8proc_int32_t state = 0; size < text.size(); size += last.size) {
    const Utf8Start before = std::exchange(last, ScanUtf8(text.substr(size)));
    if (utf8proc_grapheme_break_stateful(static_cast<utf8proc_int32_t>(before.code_point),
                                         static_cast<utf8proc_int32_t>(last.code_point), &state)) {
      break;
    }
  }
  return std::exchange(text, text.substr(size)).substr(0, size);
}

}  // namespace

CharacterMap::CharacterMap(const JsonField& encoded) {
  const std::string bytes = DecodeBase64(encoded.RequiredString());
  std::uint32_t size = 0;
  if (bytes.size() >= sizeof size) std::memcpy(&size, bytes.data(), sizeof size);
  if (size == 0 || size % sizeof size != 0 || size > bytes.size() - sizeof size) {
    encoded.Reject("must be a compiled map of characters");
  }
  units_.resize(size / sizeof size);
  std::memcpy(units_.data(), &bytes[sizeof size], size);
  replacements_ = bytes.substr(sizeof size + size);
}

// Beyond the array there is a value, which is the child of no node.
std::uint32_t CharacterMap::UnitAt(std::size_t index) const {
  return index < units_.size() ? units_[index] : ~0U;
}

// Follows the tokenizers library, which takes the rule for the shortest prefix of `text`. A damaged
// rule counts as none.
std::optional<std::string_view> CharacterMap::FindReplacement(std::string_view text) const {
  std::size_t node = OffsetToChildren(units_[0]);
  for (const unsigned char byte : text) {
    const std::uint32_t unit = UnitAt(node ^= byte);
    if (byte == 0 || (unit & (kIsValue | 0xFF)) != byte) break;
    node ^= OffsetToChildren(unit);
    if ((unit & 0x100) == 0) continue;
    const std::size_t start = UnitAt(node) & ~kIsValue;
    if (start >= replacements_.size()) break;
    std::string_view found = std::string_view(replacements_).substr(start, kMaxReplacementBytes);
    found = found.substr(0, found.find('\0'));
    return IsUtf8(found) ? std::optional(found) : std::nullopt;
  }
  return std::nullopt;
}

std::string CharacterMap::operator()(std::string_view text, std::span<std::size_t> offsets) const {
  // The library looks up a grapheme of up to this size as a whole, and else its characters.
  constexpr std::size_t kMaxGraphemeBytes = 5;
  Rewriter rewriter(text, offsets);
  const auto replace = [&](std::string_view stretch) {
    const std::optional<std::string_view> found = FindReplacement(stretch);
    if (found) rewriter.Replace(stretch, *found);
    return found.has_value();
  };
  while (!text.empty()) {
    std::string_view grapheme = TakeGrapheme(text);
    if (grapheme.size() <= kMaxGraphemeBytes && replace(grapheme)) continue;
    while (!grapheme.empty()) {
      const std::size_t size = ScanUtf8(grapheme).size;
      replace(grapheme.substr(0, size));
      grapheme.remove_prefix(size);
    }
  }
  return std::move(rewriter).Finish();
}

}  // namespace lockstep::bpe
