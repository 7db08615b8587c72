#include "harness/toy_grammar.h"

#include <bit>
#include <stdexcept>
#include <utility>

#include "harness/dice.h"
#include "harness/hash_executor.h"

namespace lockstep::test {

std::unique_ptr<GrammarState> ToyGrammar::Fork() const {
  return std::make_unique<ToyGrammar>(*this);
}

std::shared_ptr<const TokenMask> ToyGrammar::Mask() {
  constexpr std::uint32_t kEos = 1U << ToIndex(HashExecutor::kEos);
  constexpr std::uint32_t kText = ((1U << HashExecutor::kPlainTokens) - 1) & ~kEos;
  if (left_ < 0 || (left_ == 0 && ending_ == Ending::kThrow)) throw std::runtime_error("no mask");
  if (left_ == 0) return std::make_shared<TokenMask>(1, ending_ == Ending::kEos ? kEos : 0);
  return std::make_shared<TokenMask>(1, (static_cast<std::uint32_t>(Mix(history_, 0)) | 2) & kText);
}

void ToyGrammar::Accept(TokenId token) {
  if (!Contains(*Mask(), token)) throw std::runtime_error("a forbidden token");
  history_ = Mix(history_, ToIndex(token) + 1);
  --left_;
}

std::vector<TokenId> ToyGrammar::Forced(int /*limit*/) {
  if (left_ > kForcedTail) return {};
  return {TokenId{31 - std::countl_zero(Mask()->front())}};
}

void InlineBackground::Wait(const std::function<bool()>& /*done*/, Seconds /*patience*/) {
  for (auto& task : std::exchange(tasks_, {})) {
    if (is_late_()) {
      tasks_.push_back(std::move(task));
    } else {
      task();
    }
  }
}

}  // namespace lockstep::test
