#include "text/jinja/unicode.h"

#include <array>

#include <utf8proc.h>

#include "text/utf8.h"

namespace lockstep::jinja {
namespace {

bool InCategories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

bool IsCased(char32_t code) {
  return InCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT);
}

// Whether the nearest character, not counting marks and apostrophes, is a letter with a case.
bool MeetsCased(std::string_view text, std::string_view (*pop)(std::string_view&)) {
  while (!text.empty()) {
    const char32_t code = Decode(pop(text));
    const bool ignorable =
        std::u32string_view(U"'.:^`·’").find(code) != std::u32string_view::npos ||
        utf8proc_category(code) == UTF8PROC_CATEGORY_MN;
    if (!ignorable) return IsCased(code);
  }
  return false;
}

// utf8proc maps one character to one. Those that become several, such as ß, are the ones that
// fold to several.
void AppendCapital(char32_t code, bool title, std::string& out) {
  std::array<utf8proc_int32_t, 4> folded{};
  const auto count =
      utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (IsUpper(code)) {
    out += Encode(title ? utf8proc_totitle(code) : code);
  } else if (count < 2) {
    out += Encode(title ? utf8proc_totitle(code) : utf8proc_toupper(code));
  } else {
    for (int i = 0; i < count; ++i) {
      out += Encode(title && i > 0 ? folded[i] : utf8proc_toupper(folded[i]));
    }
  }
}

}  // namespace

std::string_view PopFront(std::string_view& text) {
  std::size_t length = 1;
  while (length < text.size() && IsContinuationByte(text[length])) ++length;
  const std::string_view character = text.substr(0, length);
  text.remove_prefix(length);
  return character;
}

std::string_view PopBack(std::string_view& text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && IsContinuationByte(text[start])) --start;
  const std::string_view character = text.substr(start);
  text.remove_suffix(character.size());
  return character;
}

char32_t Decode(std::string_view character) {
  if (character.empty()) return 0xFFFD;
  const Utf8Start start = ScanUtf8(character);
  return start.kind == Utf8Start::Kind::kCharacter ? start.code_point : 0xFFFD;
}

std::string Encode(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t length = utf8proc_encode_char(code, bytes.data());
  return {bytes.begin(), bytes.begin() + length};
}

std::size_t CountChars(std::string_view text) {
  if (text.empty()) return 0;
  std::size_t count = 1;
  for (const char byte : text.substr(1)) count += IsContinuationByte(byte) ? 0 : 1;
  return count;
}

std::size_t CharOffset(std::string_view text, std::size_t index) {
  std::string_view rest = text;
  for (; index > 0 && !rest.empty(); --index) PopFront(rest);
  return text.size() - rest.size();
}

bool IsSpace(char32_t code) {
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return code == 0x85 || InCategories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool IsLineBreak(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

bool IsPrintable(char32_t code) {
  return code == ' ' || InCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool IsLetter(char32_t code) {
  return InCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool IsNumeric(char32_t code) {
  return InCategories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool IsDecimal(char32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }
bool IsUpper(char32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LU; }
bool IsLower(char32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LL; }

std::string_view StripLeft(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && IsSpace(Decode(PopFront(rest)));) text = rest;
  return text;
}

std::string_view StripRight(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && IsSpace(Decode(PopBack(rest)));) text = rest;
  return text;
}

std::string ChangeCase(std::string_view text, Case target) {
  std::string out;
  bool in_word = false;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view before = text.substr(0, text.size() - rest.size());
    const char32_t code = Decode(PopFront(rest));
    if (target == Case::kUpper || (target == Case::kTitle && !in_word) ||
        (target == Case::kCapitalize && before.empty())) {
      AppendCapital(code, target != Case::kUpper, out);
    } else if (code == U'Σ' && MeetsCased(before, PopBack) && !MeetsCased(rest, PopFront)) {
      out += "ς";
    } else {
      out += Encode(utf8proc_tolower(code));
      if (code == U'İ') out += "\u0307";
    }
    in_word = IsCased(code);
  }
  return out;
}

}  // namespace lockstep::jinja
