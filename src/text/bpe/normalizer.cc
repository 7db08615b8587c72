#include "text/bpe/normalizer.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <list>

#include <utf8proc.h>

#include "base/check.h"
#include "text/bpe/replacement.h"
#include "text/utf8.h"

namespace lockstep::bpe {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

int CombiningClass(utf8proc_int32_t code_point) {
  return utf8proc_get_property(code_point)->combining_class;
}

// Appends the composition of `decomposed` to `text`, and empties it.
void Compose(CodePoints& decomposed, std::string& text) {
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
  const utf8proc_ssize_t size = utf8proc_reencode(
      decomposed.data(), count, static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE));
  CHECK(size >= 0, "composition failed: {}", utf8proc_errmsg(size));
  text.append(reinterpret_cast<const char*>(decomposed.data()), size);
  decomposed.clear();
}

std::string Nfc(std::string_view text) {
  // Nothing below U+0300, whose first byte is 0xCC, changes or combines.
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0xCC; })) {
    return std::string(text);
  }
  std::string result;
  CodePoints decomposed;
  while (!text.empty()) {
    const Utf8Start next = ScanUtf8(text);
    text.remove_prefix(next.size);
    // utf8proc 2.8 takes this vowel for an empty final consonant, and drops it after a syllable.
    if (next.code_point == 0x11A7) Compose(decomposed, result);

    std::array<utf8proc_int32_t, 4> parts{};  // No canonical decomposition is longer.
    const utf8proc_ssize_t count =
        utf8proc_decompose_char(static_cast<utf8proc_int32_t>(next.code_point), parts.data(),
                                parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    CHECK(count > 0 && count <= std::ssize(parts), "a character has {} parts", count);
    decomposed.insert(decomposed.end(), parts.begin(), parts.begin() + count);
  }
  Compose(decomposed, result);
  return result;
}

// The first place from `at` on where nothing can combine with what precedes it.
std::size_t NextNfcBoundary(std::string_view text, std::size_t at) {
  while (at < text.size()) {
    const Utf8Start next = ScanUtf8(text.substr(at));
    const bool is_jamo = next.code_point >= 0x1160 && next.code_point <= 0x11FF;
    const auto code = static_cast<utf8proc_int32_t>(next.code_point);
    if (!is_jamo && utf8proc_category_string(code)[0] != 'M') break;
    at += next.size;
  }
  return at;
}

// Composes the pieces between the offsets one by one, to learn how long each becomes.
std::string NfcStep(std::string_view text, std::span<std::size_t> offsets) {
  std::string result;
  std::size_t done = 0;
  for (std::size_t& offset : offsets) {
    const std::size_t cut = NextNfcBoundary(text, std::max(offset, done));
    result += Nfc(text.substr(done, cut - done));
    offset = result.size();
    done = cut;
  }
  return done == 0 ? Nfc(text) : result + Nfc(text.substr(done));
}

std::string ReplaceStep(const Replacement& replace, std::string_view text,
                        std::span<std::size_t> offsets) {
  std::size_t matches = 0;
  std::size_t next = text.find(replace.from);
  for (std::size_t& offset : offsets) {
    for (; next != std::string_view::npos && next + replace.from.size() <= offset; ++matches) {
      next = text.find(replace.from, next + replace.from.size());
    }
    offset = std::min(offset, next) - matches * replace.from.size() + matches * replace.to.size();
  }
  return replace(text);
}

std::string PrependStep(std::string_view prefix, std::string_view text,
                        std::span<std::size_t> offsets) {
  if (text.empty()) return "";
  for (std::size_t& offset : offsets) offset += prefix.size();
  return std::string(prefix).append(text);
}

}  // namespace

Normalizer::Normalizer(const JsonField& stage) {
  for (const JsonField& step : StepsOf(stage, "normalizers")) {
    const std::string& type = step["type"].RequiredString();
    if (type == "NFC") {
      step.AllowOnly({"type"});
      steps_.emplace_back(NfcStep);
    } else if (type == "Prepend") {
      step.AllowOnly({"type", "prepend"});
      steps_.emplace_back(std::bind_front(PrependStep, ReadCharacter(step["prepend"])));
    } else if (type == "Replace") {
      steps_.emplace_back(std::bind_front(ReplaceStep, Replacement::Read(step)));
    } else {
      step["type"].Unsupported();
    }
  }
}

std::string Normalizer::Apply(std::string_view text, std::span<std::size_t> offsets) const {
  std::string result(text);
  for (const auto& step : steps_) result = step(result, offsets);
  return result;
}

}  // namespace lockstep::bpe
