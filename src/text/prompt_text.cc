#include "text/prompt_text.h"

#include <algorithm>

namespace lockstep {

std::span<const Quotation> Overlapping(std::span<const Quotation> quotations, std::size_t begin,
                                       std::size_t end) {
  const auto first = std::ranges::upper_bound(quotations, begin, {}, &Quotation::end);
  return {first, std::ranges::lower_bound(first, quotations.end(), end, {}, &Quotation::begin)};
}

Author LeastTrusted(std::span<const Quotation> quotations) {
  Author author = Author::kOperator;
  for (const Quotation& quotation : quotations) author = std::max(author, quotation.author);
  return author;
}

PromptText PromptText::By(Author author, std::string_view text) {
  PromptText result;
  result.Append(text, author);
  return result;
}

PromptText& PromptText::Append(std::string_view more, Author author) {
  const std::size_t begin = text.size();
  text += more;
  if (author == Author::kOperator || more.empty()) return *this;
  if (quotations.empty() || quotations.back().end != begin || quotations.back().author != author) {
    quotations.push_back({begin, begin, author});
  }
  quotations.back().end = text.size();
  return *this;
}

PromptText& PromptText::Append(const PromptText& more) {
  for (const auto& [begin, end, author] : more.quotations) {
    quotations.push_back({text.size() + begin, text.size() + end, author});
  }
  text += more.text;
  return *this;
}

void PromptText::Truncate(std::size_t size) {
  text.resize(size);
  std::erase_if(quotations, [&](const Quotation& quotation) { return quotation.begin >= size; });
  if (!quotations.empty()) quotations.back().end = std::min(quotations.back().end, size);
  std::erase_if(cuts, [&](std::size_t cut) { return cut >= size; });
}

}  // namespace lockstep
