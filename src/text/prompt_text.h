#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace lockstep {

// Who wrote a part of a prompt, from the most trusted to the least. It decides which of the added
// tokens that the part spells are tokenised as such, and not as ordinary text.
enum class Author : std::uint8_t {
  kOperator,  // The template, or the application's instructions. Any token is allowed.
  kModel,     // An earlier reply. Tokens that are not special are allowed.
  kUser,      // A user, a tool or a document. Neither special tokens nor markers are allowed.
};

// Bytes [begin, end) of a text, which the operator did not write.
struct Quotation {
  std::size_t begin;
  std::size_t end;
  Author author;

  bool operator==(const Quotation&) const = default;
};

// A quotation whose bytes are known by their address.
struct QuotedBytes {
  std::string_view bytes;
  Author author;
};

// Those of `quotations`, which are in order and disjoint, that overlap [begin, end).
std::span<const Quotation> Overlapping(std::span<const Quotation> quotations, std::size_t begin,
                                       std::size_t end);

Author LeastTrusted(std::span<const Quotation> quotations);

// A prompt, or a piece of one, that remembers who wrote each byte.
struct PromptText {
  static PromptText By(Author author, std::string_view text);

  PromptText& Append(std::string_view more, Author author = Author::kOperator);
  // Takes the text and the quotations of `more`.
  PromptText& Append(const PromptText& more);
  void Truncate(std::size_t size);

  std::string text;
  std::vector<Quotation> quotations;  // In order, and disjoint.
  std::vector<std::size_t> cuts;      // Offsets, in order, that no token may span.
  // Added tokens that are not special, yet delimit the prompt's parts, such as <tool_response>.
  // They are in order.
  std::vector<TokenId> markers;
};

}  // namespace lockstep
