#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "engine/background.h"
#include "grammar/grammar_state.h"

namespace lockstep::test {

// A grammar for the HashExecutor whose masks hash every token that it has accepted. After `length`
// tokens it allows only the EOS, and like a real matcher it throws if it is used past that, or
// given a token that it forbids.
class ToyGrammar final : public GrammarState {
 public:
  static constexpr int kForcedTail = 48;  // Only so many of its last tokens are said to be forced.

  enum class Ending { kEos, kDeadEnd, kThrow };

  explicit ToyGrammar(int length, Ending ending = Ending::kEos) : left_(length), ending_(ending) {}

  std::unique_ptr<GrammarState> Fork() const override;
  std::shared_ptr<const TokenMask> Mask() override;
  void Accept(TokenId token) override;
  std::vector<TokenId> Forced(int limit) override;

 private:
  int left_;
  Ending ending_;
  std::uint64_t history_ = 0;
};

// Runs tasks on the caller's thread while it waits, except those that `is_late` holds back.
class InlineBackground final : public Background {
 public:
  explicit InlineBackground(std::function<bool()> is_late = [] { return false; })
      : is_late_(std::move(is_late)) {}

  void Post(Lane /*lane*/, ClientId /*client*/, std::function<void()> task) override {
    tasks_.push_back(std::move(task));
  }
  void Wait(const std::function<bool()>& done, Seconds patience) override;

 private:
  std::function<bool()> is_late_;
  std::deque<std::function<void()>> tasks_;
};

}  // namespace lockstep::test
