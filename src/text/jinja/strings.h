#pragma once

#include <cstddef>
#include <string_view>

#include "text/jinja/unicode.h"
#include "text/jinja/value.h"

// The string algorithms that operators, filters and methods share. All take linear time. A
// negative `limit` means none.
namespace lockstep::jinja {

inline constexpr std::size_t kNowhere = std::string_view::npos;

// Byte offsets, or kNowhere.
std::size_t Find(std::string_view text, std::string_view needle, Budget& budget);
std::size_t FindLast(std::string_view text, std::string_view needle, Budget& budget);

enum class Side { kLeft, kRight, kBoth };

// `characters` is a string, or None for white space.
Value Strip(const Value& text, const Value& characters, Side side, Budget& budget);

// `separator` is a string, or None for runs of white space. `limit` counts from the side `from`.
Value Split(const Value& text, const Value& separator, Int limit, Side from, Budget& budget);
Value SplitLines(const Value& text, bool keep_ends, Budget& budget);

Value Replace(std::string_view text, std::string_view from, std::string_view to, Int limit,
              Budget& budget);
Value ChangeCase(const Value& text, Case target, Budget& budget);

// As markup, with HTML's special characters escaped unless it is markup already.
Value Escape(const Value& text, Budget& budget);

}  // namespace lockstep::jinja
