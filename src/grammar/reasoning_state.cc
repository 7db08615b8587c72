#include "grammar/reasoning_state.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/check.h"
#include "grammar/spelt_markers.h"

namespace lockstep {
namespace {

void Flip(TokenMask& mask, TokenId token) {
  const auto id = static_cast<std::uint32_t>(token);
  if (id / 32 < mask.size()) mask[id / 32] ^= 1U << id % 32;
}

class ReasoningState final : public GrammarState {
 public:
  ReasoningState(std::shared_ptr<const ReasoningGate> gate, std::unique_ptr<GrammarState> answer,
                 int head_size, std::shared_ptr<const SpeltMarkers> spelt)
      : gate_(std::move(gate)),
        answer_(std::move(answer)),
        head_size_(head_size),
        spelt_(std::move(spelt)) {}

  std::unique_ptr<GrammarState> Fork() const override {
    auto fork = std::make_unique<ReasoningState>(gate_, answer_ ? answer_->Fork() : nullptr,
                                                 head_size_, spelt_);
    fork->progress_ = progress_;
    return fork;
  }

  std::shared_ptr<const TokenMask> Mask() override {
    if (progress_.ended) return answer_ ? answer_->Mask() : nullptr;
    if (!Opened()) return BeforeReasoning();
    if (OutOfBudget()) {
      auto mask = std::make_shared<TokenMask>(CeilDiv(head_size_, 32));
      Flip(*mask, gate_->end[progress_.matched]);
      return mask;
    }
    if (!progress_.mask) progress_.mask = WhileReasoning();
    return *progress_.mask;
  }

  void Accept(TokenId token) override {
    if (!progress_.ended && !Opened()) {
      progress_.ended = token != gate_->opening[progress_.opened++];
      if (!progress_.ended) return;
    }
    if (!progress_.ended) {
      ++progress_.tokens;
      progress_.matched = Matched(token);
      if (progress_.matched == Count(gate_->end)) {
        progress_.ended = true;
        return;
      }
      if (spelt_ != nullptr) return ReadText(token);
      progress_.ended = std::ranges::count(gate_->implicit_ends, token) > 0;
    }
    if (progress_.ended && answer_) answer_->Accept(token);
  }

  std::vector<TokenId> Forced(int limit) override {
    if (progress_.ended) return answer_ ? answer_->Forced(limit) : std::vector<TokenId>();
    if (Opened() ? !OutOfBudget() : progress_.opened == 0) return {};
    const std::span<const TokenId> rest = Opened()
                                              ? std::span(gate_->end).subspan(progress_.matched)
                                              : std::span(gate_->opening).subspan(progress_.opened);
    return {rest.begin(), rest.begin() + std::clamp(limit, 0, Count(rest))};
  }

 private:
  struct Progress {
    int opened = 0;  // How many tokens of the gate's opening have been read.
    int tokens = 0;
    int matched = 0;  // How many of the marker's tokens the output ends with.
    bool ended = false;
    std::string begun;  // As in SpeltMarkers.
    std::optional<bool> may_begin_implicitly;
    std::optional<std::shared_ptr<const TokenMask>> mask;  // Caches WhileReasoning().
  };

  bool Opened() const { return progress_.opened == Count(gate_->opening); }

  std::shared_ptr<const TokenMask> BeforeReasoning() {
    auto mask = std::make_shared<TokenMask>(CeilDiv(head_size_, 32));
    if (progress_.opened == 0) {
      const std::shared_ptr<const TokenMask> answers = answer_ ? answer_->Mask() : nullptr;
      if (answers == nullptr) return nullptr;
      *mask = *answers;
    }
    const TokenId next = gate_->opening[progress_.opened];
    if (!Contains(*mask, next)) Flip(*mask, next);
    return mask;
  }

  bool OutOfBudget() const { return gate_->budget >= 0 && progress_.tokens >= gate_->budget; }

  // The longest start of the marker that the output ends with after `token`.
  int Matched(TokenId token) const {
    const std::vector<TokenId>& end = gate_->end;
    for (int before = progress_.matched; before >= 0; --before) {
      if (end[before] == token &&
          std::equal(end.begin(), end.begin() + before, end.begin() + progress_.matched - before)) {
        return before + 1;
      }
    }
    return 0;
  }

  void ReadText(TokenId token) {
    const std::string before = progress_.begun;
    const SpeltMarkers::Found found = spelt_->Read(token, progress_.begun);
    if (progress_.begun != before) progress_.mask.reset();
    progress_.ended = found != SpeltMarkers::Found::kNothing;
    if (found != SpeltMarkers::Found::kImplicitEnd || !answer_) return;
    for (const TokenId part : spelt_->implicit_tokens()) answer_->Accept(part);
  }

  bool AnswerMayBeginWith(std::span<const TokenId> tokens) const {
    const std::unique_ptr<GrammarState> answer = answer_->Fork();
    for (const TokenId token : tokens) {
      const std::shared_ptr<const TokenMask> mask = answer->Mask();
      if (mask != nullptr && !Contains(*mask, token)) return false;
      answer->Accept(token);
    }
    return true;
  }

  std::vector<TokenId> Barred() {
    if (spelt_ != nullptr) {
      std::optional<bool>& may_begin = progress_.may_begin_implicitly;
      if (!may_begin) may_begin = AnswerMayBeginWith(spelt_->implicit_tokens());
      return spelt_->Barred(progress_.begun, *may_begin);
    }
    std::vector<TokenId> barred = gate_->implicit_ends;
    std::erase_if(barred, [this](TokenId token) {
      const std::shared_ptr<const TokenMask> first = answer_->Mask();
      return first == nullptr || Contains(*first, token);
    });
    return barred;
  }

  std::shared_ptr<const TokenMask> WhileReasoning() {
    if (!answer_) return nullptr;
    const std::vector<TokenId> barred = Barred();
    if (barred.empty()) return nullptr;
    auto mask = std::make_shared<TokenMask>(head_size_ / 32, ~0U);
    if (head_size_ % 32 != 0) mask->push_back((1U << head_size_ % 32) - 1);
    for (const TokenId token : barred) {
      if (Contains(*mask, token)) Flip(*mask, token);
    }
    return mask;
  }

  std::shared_ptr<const ReasoningGate> gate_;
  std::unique_ptr<GrammarState> answer_;
  int head_size_;
  std::shared_ptr<const SpeltMarkers> spelt_;
  Progress progress_;
};

}  // namespace

std::unique_ptr<GrammarState> AfterReasoning(ReasoningGate gate,
                                             std::unique_ptr<GrammarState> answer, int head_size,
                                             std::shared_ptr<const SpeltMarkers> spelt) {
  CHECK(!gate.end.empty(), "reasoning needs a marker that ends it");
  return std::make_unique<ReasoningState>(std::make_shared<const ReasoningGate>(std::move(gate)),
                                          std::move(answer), head_size, std::move(spelt));
}

}  // namespace lockstep
