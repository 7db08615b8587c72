#include "text/bpe/added_tokens.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>
#include <tuple>
#include <utility>

#include <fmt/core.h>
#include <utf8proc.h>

#include "text/utf8.h"

namespace lockstep::bpe {
namespace {

char CategoryLetter(char32_t c) {
  return utf8proc_category_string(static_cast<utf8proc_int32_t>(c))[0];
}

bool IsSpace(char32_t c) {
  return (c >= '\t' && c <= '\r') || c == 0x85 || CategoryLetter(c) == 'Z';
}

// \w as Unicode defines it, which counts joiners and enclosed letters.
bool IsWordCharacter(char32_t c) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(c));
  const auto within = [c](char32_t first, char32_t last) { return c >= first && c <= last; };
  return CategoryLetter(c) == 'L' || CategoryLetter(c) == 'M' || category == UTF8PROC_CATEGORY_ND ||
         category == UTF8PROC_CATEGORY_NL || category == UTF8PROC_CATEGORY_PC ||
         within(0x200C, 0x200D) || within(0x24B6, 0x24E9) || within(0x1F130, 0x1F149) ||
         within(0x1F150, 0x1F169) || within(0x1F170, 0x1F189);
}

Utf8Start LastCharacter(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (IsContinuationByte(text[start])) --start;
  return ScanUtf8(text.substr(start));
}

bool TouchesWord(std::string_view before, std::string_view after) {
  return (!before.empty() && IsWordCharacter(LastCharacter(before).code_point)) ||
         (!after.empty() && IsWordCharacter(ScanUtf8(after).code_point));
}

std::string_view TrimEnd(std::string_view text) {
  while (!text.empty()) {
    const Utf8Start last = LastCharacter(text);
    if (!IsSpace(last.code_point)) break;
    text.remove_suffix(last.size);
  }
  return text;
}

std::size_t SkipSpace(std::string_view text, std::size_t at) {
  while (at < text.size()) {
    const Utf8Start next = ScanUtf8(text.substr(at));
    if (!IsSpace(next.code_point)) break;
    at += next.size;
  }
  return at;
}

}  // namespace

std::vector<AddedToken> ReadAddedTokens(const JsonField& list, Spellings& spellings) {
  std::vector<AddedToken> tokens;
  if (list.IsNull()) return tokens;
  for (const JsonField& entry : list.Elements()) {
    entry.AllowOnly({"id", "content", "special", "normalized", "single_word", "lstrip", "rstrip"});
    const std::string& content = entry["content"].RequiredString();
    if (content.empty()) entry["content"].Reject("must not be empty");
    // The tokenizers library would renumber the token, and the model would see a wrong id.
    const TokenId id = spellings.Add(content);
    if (entry["id"].IntBelow(std::numeric_limits<int>::max()) != ToIndex(id)) {
      entry["id"].Reject(fmt::format("must be {}, by the tokens before it", ToIndex(id)));
    }
    const bool special = entry["special"].BoolOr(false);
    tokens.push_back({.id = id,
                      .content = content,
                      .special = special,
                      .normalized = entry["normalized"].BoolOr(!special),
                      .single_word = entry["single_word"].BoolOr(false),
                      .lstrip = entry["lstrip"].BoolOr(false),
                      .rstrip = entry["rstrip"].BoolOr(false)});
  }
  return tokens;
}

TokenFinder::TokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::ranges::sort(tokens_, {},
                    [](const AddedToken& token) { return std::tie(token.content, token.id); });
  for (const AddedToken& token : tokens_) {
    first_bytes_.set(static_cast<unsigned char>(token.content[0]));
  }
}

const AddedToken* TokenFinder::LongestAt(std::string_view text, std::size_t offset,
                                         const Filter& admits) const {
  text.remove_prefix(offset);
  if (!first_bytes_[static_cast<unsigned char>(text[0])]) return nullptr;
  const AddedToken* longest = nullptr;
  // Those that agree with the text so far. One that ends here sorts before the others.
  std::span<const AddedToken> alive = tokens_;
  for (std::size_t i = 0; i < text.size() && !alive.empty(); ++i) {
    const auto byte = [i](std::string_view bytes) -> int {
      return i < bytes.size() ? static_cast<unsigned char>(bytes[i]) : -1;
    };
    alive = std::ranges::equal_range(alive, byte(text), {},
                                     [&](const AddedToken& token) { return byte(token.content); });
    const bool ends_here = !alive.empty() && alive.front().content.size() == i + 1;
    if (ends_here && admits(alive.front(), offset)) longest = &alive.front();
  }
  return longest;
}

void TokenFinder::Split(std::string_view text, bool opens_text, const Filter& admits,
                        const PieceSink& between, std::vector<TokenId>& ids) const {
  std::size_t done = 0;
  for (std::size_t next = 0; next < text.size();) {
    const std::size_t start = next;
    const AddedToken* token = LongestAt(text, start, admits);
    next += token ? token->content.size() : 1;
    if (!token) continue;
    if (token->single_word && TouchesWord(text.substr(0, start), text.substr(next))) continue;

    // As in the tokenizers library, a token can be found in the space that another has swallowed.
    if (start > done) {
      std::string_view gap = text.substr(done, start - done);
      if (token->lstrip) gap = TrimEnd(gap);
      if (!gap.empty()) between(gap, opens_text && done == 0);
    }
    ids.push_back(token->id);
    done = token->rstrip ? SkipSpace(text, std::max(next, done)) : next;
  }
  if (done < text.size()) between(text.substr(done), opens_text && done == 0);
}

}  // namespace lockstep::bpe
