#include "text/utf8.h"

namespace lockstep {

using enum Utf8Start::Kind;

Utf8Start ScanUtf8(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  if (lead < 0x80) return {kCharacter, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {kInvalid, 1};

  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The range of the second byte rules out overlong forms, surrogates and all past U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code_point = lead & (0x7F >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {kUnfinished, i};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {kInvalid, i};
    code_point = code_point << 6 | (byte & 0x3F);
    low = 0x80;
    high = 0xBF;
  }
  return {kCharacter, size, code_point};
}

bool IsUtf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const Utf8Start start = ScanUtf8(bytes);
    if (start.kind != kCharacter) return false;
    bytes.remove_prefix(start.size);
  }
  return true;
}

std::size_t AppendCharacters(std::string_view bytes, std::string& text) {
  std::size_t consumed = 0;
  while (consumed < bytes.size()) {
    const Utf8Start start = ScanUtf8(bytes.substr(consumed));
    if (start.kind == kUnfinished) break;
    text += start.kind == kCharacter ? bytes.substr(consumed, start.size) : kReplacementCharacter;
    consumed += start.size;
  }
  return consumed;
}

}  // namespace lockstep
