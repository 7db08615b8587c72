// What a transition head does that no logits show.

#include <limits>
#include <memory>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/log.h"
#include "draft/neural/drafter_checkpoint.h"
#include "fixtures.h"
#include "ops/cpu/cpu_ops.h"

namespace lockstep::test {
namespace {

// A head for the dense target, in float32.
class LoadedTransitions {
 public:
  struct Result {
    std::vector<float> logits;
    std::vector<float> confidences;
  };

  explicit LoadedTransitions(std::string_view name) {
    SetLogLevel(LogLevel::kError);
    const auto stored = OpenCheckpoint(kDense);
    const Architecture architecture = ReadArchitecture(*stored);
    const auto tensors = stored->OpenTensors({});
    DeviceLoader loader(*ops_, *tensors, Quantization::kNone);
    const TargetCheckpoint target{*stored, architecture, *tensors, DType::kFloat32};
    drafter_ = DrafterCheckpoint(target, std::nullopt, DrafterFixture(name))
                   .Load(*ops_, BuildModel(architecture.blueprint, loader));
  }

  // Corrects logits that all have `value`, with no more scratch than the head asks for.
  Result Correct(std::vector<float> states, const std::vector<TokenId>& previous,
                 float value = 0) const {
    constexpr int kMostOutputs = 512;
    const TransitionHead& head = *drafter_.head.transitions;
    const int rows = Count(previous);
    const std::vector<int>& own_ids = drafter_.head.target_ids;
    const int outputs = own_ids.empty() ? kMostOutputs : Count(own_ids);
    const std::int64_t floats = rows * head.ScratchWidth();
    const Buffer scratch = ops_->Allocate(floats);

    Result result{std::vector(static_cast<std::size_t>(rows) * outputs, value)};
    result.confidences =
        head.Correct(*ops_, {states.data(), rows, drafter_.width, drafter_.width}, previous,
                     {scratch.get(), floats}, {result.logits.data(), rows, outputs, outputs});
    return result;
  }

 private:
  std::unique_ptr<Ops> ops_ = cpu::CreateCpuOps({.dtype = DType::kFloat32});
  NeuralDrafter drafter_;
};

TEST(Transitions, DsparkHasTheReferencesConfidenceAtEveryDraftPosition) {
  for (const char* name : {"dspark", "dspark_speculators"}) {
    const LoadedTransitions head(name);
    const Reference reference = ReadReference(name);
    TokenId anchor = reference.tokens.back();
    for (const Reference::Round& round : reference.rounds) {
      std::vector previous{anchor};
      previous.insert(previous.end(), round.drafts.begin(), round.drafts.end() - 1);
      ASSERT_EQ(Count(round.confidences), reference.k);
      EXPECT_THAT(head.Correct(round.states, previous).confidences,
                  testing::Pointwise(testing::FloatNear(5e-5F), round.confidences));
      anchor = round.committed.back();
    }
  }
}

TEST(Transitions, Dflash2LeavesAFaultyRowForTheSamplerToFind) {
  const LoadedTransitions head("dflash2");
  const auto has_nan = [&](float value) {
    return testing::Value(head.Correct(std::vector(64, 1.0F), {TokenId{7}}, value).logits,
                          testing::Contains(testing::IsNan()));
  };
  EXPECT_FALSE(has_nan(1));
  EXPECT_TRUE(has_nan(std::numeric_limits<float>::infinity()));
}

}  // namespace
}  // namespace lockstep::test
