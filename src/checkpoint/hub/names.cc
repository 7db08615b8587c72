#include "checkpoint/hub/names.h"

#include <algorithm>
#include <cstddef>

namespace lockstep::hub {
namespace {

bool IsWordCharacter(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

bool IsHex(std::string_view text, std::size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == text.npos;
}

// "--" separates owner and name in the cache.
bool IsRepoPart(std::string_view part) {
  return !part.empty() && part.size() <= 96 && IsWordCharacter(part.front()) &&
         IsWordCharacter(part.back()) && part.find("--") == part.npos &&
         part.find("..") == part.npos && std::ranges::all_of(part, [](char c) {
           return IsWordCharacter(c) || c == '-' || c == '.';
         });
}

}  // namespace

bool IsRepoId(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash == text.npos) return IsRepoPart(text);
  return IsRepoPart(text.substr(0, slash)) && IsRepoPart(text.substr(slash + 1));
}

bool IsCommit(std::string_view text) { return IsHex(text, 40); }

bool IsSha256(std::string_view text) { return IsHex(text, 64); }

bool IsEtag(std::string_view text) {
  return !text.empty() && text.size() <= 128 &&
         std::ranges::all_of(text, [](char c) { return IsWordCharacter(c) || c == '-'; });
}

bool IsRelativeName(std::string_view text) {
  const auto is_odd = [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\'; };
  if (text.size() > 255 || std::ranges::any_of(text, is_odd)) return false;
  while (true) {
    const std::string_view part = text.substr(0, text.find('/'));
    if (part.empty() || part == "." || part == "..") return false;
    if (part.size() == text.size()) return true;
    text.remove_prefix(part.size() + 1);
  }
}

}  // namespace lockstep::hub
