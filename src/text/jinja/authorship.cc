#include "text/jinja/authorship.h"

#include <algorithm>
#include <iterator>

namespace lockstep::jinja {
namespace {

std::uintptr_t AddressOf(std::string_view bytes) {
  return reinterpret_cast<std::uintptr_t>(bytes.data());
}

}  // namespace

// A string ends in a null byte that is never marked, so no stretch grows from one into another.
bool Authorship::Mark(std::string_view bytes, Author author) {
  if (bytes.empty() || author == Author::kOperator) return false;
  const auto next = stretches_.lower_bound(AddressOf(bytes));
  if (next != stretches_.begin()) {
    auto& [start, before] = *std::prev(next);
    if (start + before.size == AddressOf(bytes) && before.author == author) {
      before.size += bytes.size();
      return false;
    }
  }
  stretches_.emplace_hint(next, AddressOf(bytes), Stretch{bytes.size(), author});
  return true;
}

void Authorship::Forget(std::string_view buffer) {
  stretches_.erase(stretches_.lower_bound(AddressOf(buffer)),
                   stretches_.lower_bound(AddressOf(buffer) + buffer.size()));
}

std::vector<Quotation> Authorship::Find(std::string_view text) const {
  const std::uintptr_t first = AddressOf(text);
  const std::uintptr_t last = first + text.size();
  auto at = stretches_.upper_bound(first);
  if (at != stretches_.begin()) --at;
  std::vector<Quotation> found;
  for (; at != stretches_.end() && at->first < last; ++at) {
    const std::uintptr_t begin = std::max(first, at->first);
    const std::uintptr_t end = std::min(last, at->first + at->second.size);
    if (begin < end) found.push_back({begin - first, end - first, at->second.author});
  }
  return found;
}

}  // namespace lockstep::jinja
