#include "text/bpe/byte_level.h"

#include <array>

#include "text/utf8.h"

namespace lockstep::bpe {
namespace {

// Printable Latin-1 stands for itself. The 68 other bytes follow from U+0100 in their order.
constexpr auto kCharacterOfByte = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = printable ? byte : spare++;
  }
  return characters;
}();

constexpr auto kByteOfCharacter = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kCharacterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace

std::string SpellBytes(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) {
    const char32_t character = kCharacterOfByte[byte];
    if (character < 0x80) {
      spelling += static_cast<char>(character);
    } else {
      spelling += static_cast<char>(0xC0 | character >> 6);
      spelling += static_cast<char>(0x80 | (character & 0x3F));
    }
  }
  return spelling;
}

std::optional<std::string> UnspellBytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Utf8Start next = ScanUtf8(spelling);
    if (next.code_point >= kByteOfCharacter.size() || kByteOfCharacter[next.code_point] < 0) {
      return std::nullopt;
    }
    bytes += static_cast<char>(kByteOfCharacter[next.code_point]);
    spelling.remove_prefix(next.size);
  }
  return bytes;
}

}  // namespace lockstep::bpe
