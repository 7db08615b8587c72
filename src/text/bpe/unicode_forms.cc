#include "text/bpe/unicode_forms.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <list>
#include <vector>

#include <utf8proc.h>

#include "base/check.h"
#include "text/utf8.h"

namespace lockstep::bpe {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

int CombiningClass(utf8proc_int32_t code_point) {
  return utf8proc_get_property(code_point)->combining_class;
}

void Decompose(char32_t character, UnicodeForm form, CodePoints& decomposed) {
  std::array<utf8proc_int32_t, 18> parts{};  // No decomposition is longer.
  const int options = UTF8PROC_DECOMPOSE | (form.compatible ? UTF8PROC_COMPAT : 0);
  const utf8proc_ssize_t count =
      utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character), parts.data(), parts.size(),
                              static_cast<utf8proc_option_t>(options), nullptr);
  CHECK(count > 0 && count <= std::ssize(parts), "a character has {} parts", count);
  decomposed.insert(decomposed.end(), parts.begin(), parts.begin() + count);
}

// Appends `decomposed` to `text` in the given form, and empties it.
void Recompose(CodePoints& decomposed, UnicodeForm form, std::string& text) {
  // utf8proc would order the marks too, but in time quadratic in the length of a run.
  for (auto run = decomposed.begin(); run != decomposed.end();) {
    run = std::find_if(run, decomposed.end(), CombiningClass);
    const auto end = std::find_if_not(run, decomposed.end(), CombiningClass);
    if (!std::ranges::is_sorted(run, end, {}, CombiningClass)) {
      std::list<utf8proc_int32_t> marks(run, end);  // Its sort is stable.
      marks.sort([](auto a, auto b) { return CombiningClass(a) < CombiningClass(b); });
      std::ranges::copy(marks, run);
    }
    run = end;
  }
  const utf8proc_ssize_t count = std::ssize(decomposed);
  decomposed.push_back(0);  // Room for the terminator that is written after the text.
  const int options = UTF8PROC_STABLE | (form.composed ? UTF8PROC_COMPOSE : 0);
  const utf8proc_ssize_t size =
      utf8proc_reencode(decomposed.data(), count, static_cast<utf8proc_option_t>(options));
  CHECK(size >= 0, "composition failed: {}", utf8proc_errmsg(size));
  text.append(reinterpret_cast<const char*>(decomposed.data()), size);
  decomposed.clear();
}

void AppendInForm(std::string_view text, UnicodeForm form, std::string& result) {
  // No form changes ASCII, and NFC nothing below U+0300, whose first byte is 0xCC.
  const int first_changed = form.composed && !form.compatible ? 0xCC : 0x80;
  if (std::ranges::all_of(text, [&](unsigned char byte) { return byte < first_changed; })) {
    result += text;
    return;
  }
  CodePoints decomposed;
  while (!text.empty()) {
    const Utf8Start next = ScanUtf8(text);
    text.remove_prefix(next.size);
    // utf8proc 2.8 takes this vowel for an empty final consonant, and drops it after a syllable.
    if (next.code_point == 0x11A7) Recompose(decomposed, form, result);
    Decompose(next.code_point, form, decomposed);
  }
  Recompose(decomposed, form, result);
}

// The first place from `at` on where nothing can combine with what precedes it.
std::size_t NextBoundary(std::string_view text, std::size_t at, UnicodeForm form) {
  for (CodePoints parts; at < text.size(); parts.clear()) {
    const Utf8Start next = ScanUtf8(text.substr(at));
    Decompose(next.code_point, form, parts);
    const bool is_jamo = parts[0] >= 0x1160 && parts[0] <= 0x11FF;
    if (!is_jamo && utf8proc_category_string(parts[0])[0] != 'M') break;
    at += next.size;
  }
  return at;
}

}  // namespace

// Converts the pieces between the offsets one by one, to learn how long each becomes.
std::string UnicodeForm::operator()(std::string_view text, std::span<std::size_t> offsets) const {
  std::string result;
  std::size_t done = 0;
  for (std::size_t& offset : offsets) {
    const std::size_t cut = NextBoundary(text, std::max(offset, done), *this);
    AppendInForm(text.substr(done, cut - done), *this, result);
    offset = result.size();
    done = cut;
  }
  AppendInForm(text.substr(done), *this, result);
  return result;
}

}  // namespace lockstep::bpe
