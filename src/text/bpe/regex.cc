#include "text/bpe/regex.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <new>
#include <string>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"
#include "text/utf8.h"

namespace lockstep::bpe {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string ErrorText(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

// The length of the construct that opens `rest`, if both dialects read it alike; else 0.
std::size_t PortableLength(std::string_view rest, bool in_class) {
  if (rest.starts_with("\\p{") || rest.starts_with("\\P{")) {
    // General categories only: PCRE2 takes the name of a script to include its extensions.
    const std::size_t close = rest.find('}');
    return close == 4 || close == 5 ? close + 1 : 0;
  }
  if (rest.starts_with('\\')) {
    if (rest.size() == 1) return 0;
    const bool known = std::string_view("AdDfnrtz").find(rest[1]) != std::string_view::npos;
    return known || !std::isalnum(static_cast<unsigned char>(rest[1])) ? 2 : 0;
  }
  if (in_class) return rest.starts_with('[') || rest.starts_with("&&") ? 0 : 1;
  for (const std::string_view group : {"(?:", "(?i:", "(?=", "(?!", "(?>", "(?<=", "(?<!"}) {
    if (rest.starts_with(group)) return group.size();
  }
  for (const std::string_view other : {"(?", "(*", "{,", "}+", "}?", "[]", "[^]"}) {
    if (rest.starts_with(other)) return 0;
  }
  return 1;
}

std::string ToPcre2(std::string_view pattern) {
  // Unicode's White_Space. PCRE2's own \s also takes U+180E.
  constexpr std::string_view kSpaces = R"(\t-\r\x{85}\p{Z})";
  constexpr std::string_view kHan = R"(\p{Han})";
  std::string result;
  bool in_class = false;
  std::size_t class_start = 0;  // Within `result`.
  bool intersects = false;      // Whether this class follows "&&" within another.
  while (!pattern.empty()) {
    std::size_t length = 2;
    if (pattern.starts_with("\\s")) {
      result += in_class ? std::string(kSpaces) : fmt::format("[{}]", kSpaces);
    } else if (pattern.starts_with("\\S") && !in_class) {
      result += fmt::format("[^{}]", kSpaces);
    } else if (pattern.starts_with(kHan)) {
      length = kHan.size();
      result += R"(\p{sc:Han})";
    } else if (in_class && !intersects && pattern.starts_with("&&[") &&
               result.size() > class_start + 1 && result[class_start + 1] != '^') {
      // PCRE2 cannot intersect classes, so [a&&[b]] becomes (?:(?=[a])[b]).
      result.insert(class_start, "(?:(?=").append("])");
      in_class = false;
      intersects = true;
    } else if (intersects && pattern.starts_with("]]")) {
      result += "])";
      in_class = intersects = false;
    } else {
      length = intersects && pattern[0] == ']' ? 0 : PortableLength(pattern, in_class);
      if (length == 0)
        throw Error("the construct at '{}' is not implemented", pattern.substr(0, 12));
      if (pattern[0] == '[') class_start = result.size();
      if (pattern[0] == '[' || pattern[0] == ']') in_class = pattern[0] == '[';
      result += pattern.substr(0, length);
    }
    pattern.remove_prefix(length);
  }
  return result;
}

}  // namespace

struct Regex::Code {
  Owned<pcre2_code> compiled;
};

Regex::Regex(std::string_view pattern) {
  // Oniguruma's ^ and $ match at every line, which only a line feed ends.
  const std::string source = "(*LF)(?m)" + ToPcre2(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  Owned<pcre2_code> compiled(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                    PCRE2_UTF | PCRE2_UCP, &error, &offset, nullptr),
      pcre2_code_free);
  if (!compiled) throw Error("{}", ErrorText(error));

  // Where executable memory is forbidden this fails, and the interpreter runs instead.
  pcre2_jit_compile(compiled.get(), PCRE2_JIT_COMPLETE);
  code_ = std::make_shared<Code>(Code{std::move(compiled)});
}

Regex Regex::Read(const JsonField& pattern) {
  pattern.AllowOnly({"Regex", "String"});
  const bool is_literal = !pattern["String"].IsNull();
  const JsonField field = pattern[is_literal ? "String" : "Regex"];
  const std::string& source = field.RequiredString();
  if (source.empty()) field.Unsupported();
  try {
    return is_literal ? Literal(source) : Regex(source);
  } catch (const Error& error) {
    field.Unsupported(fmt::format("Rewrite the pattern: {}", error.what()));
  }
}

Regex Regex::Literal(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (std::ispunct(static_cast<unsigned char>(c))) escaped += '\\';
    escaped += c;
  }
  return Regex(escaped);
}

bool Regex::CanMatchEmpty() const {
  std::uint32_t can = 0;
  pcre2_pattern_info(code_->compiled.get(), PCRE2_INFO_MATCHEMPTY, &can);
  return can != 0;
}

void Regex::FindAll(std::string_view text,
                    const std::function<void(std::string_view)>& visit) const {
  const Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const Owned<pcre2_match_context> limits(pcre2_match_context_create(nullptr),
                                          pcre2_match_context_free);
  if (!match || !limits) throw std::bad_alloc();
  // Real patterns back out of a long run of one character a few times, a step for each.
  constexpr std::size_t kMaxSteps = std::numeric_limits<std::uint32_t>::max();
  constexpr std::uint32_t kMaxHeapKibibytes = 256 << 10;
  pcre2_set_match_limit(limits.get(), std::min(kMaxSteps, 100'000 + 32 * text.size()));
  pcre2_set_heap_limit(limits.get(), kMaxHeapKibibytes);

  std::size_t from = 0;
  const auto search = [&](std::uint32_t options) {
    return pcre2_match(code_->compiled.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                       text.size(), from, options | PCRE2_NO_UTF_CHECK, match.get(), limits.get());
  };
  // An empty text has no match, and an empty match may not touch the match before it.
  for (std::size_t last_end = text.npos; !text.empty() && from <= text.size();) {
    int status = search(0);
    // Repeated groups fill the small stack of compiled code. The interpreter uses the heap.
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = search(PCRE2_NO_JIT);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) {
      throw Error("The tokenizer's pattern cannot split the text: {}. Break up its longest word.",
                  ErrorText(status));
    }
    const PCRE2_SIZE* span = pcre2_get_ovector_pointer(match.get());
    if (span[1] != last_end) visit(text.substr(span[0], span[1] - span[0]));
    from = last_end = span[1];
    if (span[0] == span[1]) from += from < text.size() ? ScanUtf8(text.substr(from)).size : 1;
  }
}

}  // namespace lockstep::bpe
