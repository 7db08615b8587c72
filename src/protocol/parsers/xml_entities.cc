#include "protocol/parsers/xml_entities.h"

#include <charconv>
#include <cstdint>
#include <optional>

#include "text/jinja/unicode.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

constexpr std::size_t kLongestEntity = std::string_view("&#1114111;").size();

// `name` is the text between the ampersand and the semicolon.
std::optional<std::string> EntityCharacter(std::string_view name) {
  for (const auto& [known, character] :
       {std::pair{"amp", "&"}, {"lt", "<"}, {"gt", ">"}, {"quot", "\""}, {"apos", "'"}}) {
    if (name == known) return character;
  }
  if (!name.starts_with('#')) return std::nullopt;
  const bool hex = name.starts_with("#x");
  name.remove_prefix(hex ? 2 : 1);
  std::uint32_t code = 0;
  const auto [end, error] =
      std::from_chars(name.data(), name.data() + name.size(), code, hex ? 16 : 10);
  if (error != std::errc{} || end != name.data() + name.size()) return std::nullopt;
  const bool exists = code > 0 && code <= 0x10FFFF && (code < 0xD800 || code >= 0xE000);
  return exists ? jinja::Encode(code) : std::string(kReplacementCharacter);
}

}  // namespace

std::string XmlEntityDecoder::Take(std::string_view text) {
  std::string decoded;
  for (const char byte : text) {
    if (byte == '&') decoded += Release();
    pending_ += byte;
    if (pending_.front() == '&' && byte == ';') {
      const std::string entity = Release();
      decoded +=
          EntityCharacter(std::string_view(entity).substr(1, entity.size() - 2)).value_or(entity);
    } else if (pending_.front() != '&' || pending_.size() == kLongestEntity ||
               static_cast<unsigned char>(byte) >= 0x80) {
      decoded += Release();
    }
  }
  return decoded;
}

}  // namespace lockstep
