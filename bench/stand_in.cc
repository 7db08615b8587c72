#include "stand_in.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "draft/speculative_config.h"
#include "harness/dice.h"

namespace lockstep::bench {
namespace {

constexpr int kVocabulary = 150'000;
constexpr double kDraftingShare = 0.2;

// From 0 to `count` - 1, by Zipf's law.
int Zipf(std::uint64_t bits, int count) {
  return static_cast<int>(std::pow(count, static_cast<double>(bits >> 11) * 0x1p-53)) - 1;
}

void SpinUntil(Seconds end) {
  while (SteadyNow() < end) {
  }
}

class StandIn final : public Runner {
 public:
  StandIn(int streams, int max_model_len)
      : info_{.vocab_size = kVocabulary,
              .max_model_len = max_model_len,
              .drafter = DrafterInfo{"eagle3", SpeculativeConfig::kMaxDraftTokens}} {
    info_.on_accelerator = true;
    info_.cache.blocks = streams * info_.cache.BlocksFor(max_model_len);
  }

  const ExecutorInfo& info() const override { return info_; }

  std::vector<std::vector<TokenId>> Draft(std::span<const DraftEntry> entries) override {
    drafting_ = kDraftingShare * kStandInStep;
    const Seconds end = SteadyNow() + drafting_;
    std::vector<std::vector<TokenId>> drafts;
    for (const DraftEntry& entry : entries) {
      const std::uint64_t seed = entry.rules->Specs({}).front().seed;
      std::vector<TokenId>& draft = drafts.emplace_back();
      for (int position = Count(entry.tokens); Count(draft) < entry.count; ++position) {
        const bool right = test::Mix(~seed, position) % 5 != 0;
        draft.push_back(right ? StandInToken(seed, position) : TokenId{kVocabulary - 1});
      }
    }
    SpinUntil(end);
    return drafts;
  }

  BatchResult Run(const Batch& batch) override {
    const Seconds end = SteadyNow() + kStandInStep - std::exchange(drafting_, {});
    BatchResult result;
    bool decodes = false;
    for (const BatchEntry& entry : batch.entries) {
      decodes |= Count(entry.tokens) == 1 + entry.drafts;
      std::vector<Sample>& samples = result.emplace_back();
      for (const SampleSpec& spec : entry.samples) {
        samples.push_back({.token = StandInToken(spec.seed, spec.position)});
      }
    }
    if (decodes) SpinUntil(end);
    if (batch.complete_specs) {
      std::vector<SampleSpec> specs;
      for (const BatchEntry& entry : batch.entries) {
        specs.insert(specs.end(), entry.samples.begin(), entry.samples.end());
      }
      batch.complete_specs(specs);
    }
    return result;
  }

 private:
  ExecutorInfo info_;
  Seconds drafting_{};  // What this step has spent on it.
};

class StandInGrammar final : public GrammarState {
 public:
  std::unique_ptr<GrammarState> Fork() const override {
    return std::make_unique<StandInGrammar>(*this);
  }
  std::shared_ptr<const TokenMask> Mask() override {
    SpinUntil(SteadyNow() + kStandInMask);
    return mask_;
  }
  void Accept(TokenId /*token*/) override {}
  std::vector<TokenId> Forced(int /*limit*/) override { return {}; }

 private:
  std::shared_ptr<const TokenMask> mask_ =
      std::make_shared<TokenMask>(CeilDiv(kVocabulary, 32), ~0U);
};

}  // namespace

std::shared_ptr<const GrammarState> CreateStandInGrammar() {
  return std::make_shared<StandInGrammar>();
}

TokenId StandInToken(std::uint64_t seed, int position) {
  constexpr int kPhraseTokens = 8;
  constexpr int kPhrases = 2000;
  const std::uint64_t own = test::Mix(seed, position / kPhraseTokens);
  const std::uint64_t phrase = own % 3 == 0 ? Zipf(own, kPhrases) : own;
  return TokenId{Zipf(test::Mix(phrase, position % kPhraseTokens), kVocabulary)};
}

std::unique_ptr<Runner> CreateStandIn(int streams, int max_model_len) {
  return std::make_unique<StandIn>(streams, max_model_len);
}

}  // namespace lockstep::bench
