#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lockstep {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

// What some bytes begin with. A faulty start is as long as it can be while still being the start
// of some character, and at least one byte: Unicode's "maximal subpart".
struct Utf8Start {
  enum class Kind { kCharacter, kUnfinished, kInvalid };

  Kind kind;
  std::size_t size;
  char32_t code_point = 0;  // Set only for a kCharacter.
};

// `bytes` must not be empty.
Utf8Start ScanUtf8(std::string_view bytes);

bool IsUtf8(std::string_view bytes);

// Appends `bytes` to `text` with U+FFFD for each faulty part, but leaves out an unfinished
// character at the end. Returns the number of bytes that it consumed.
std::size_t AppendCharacters(std::string_view bytes, std::string& text);

constexpr bool IsContinuationByte(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace lockstep
