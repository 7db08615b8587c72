#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include <gtest/gtest.h>

#include "harness.h"
#include "ops/experts.h"
#include "reference.h"

namespace lockstep::test {
namespace {

struct RouterCase {
  int experts = 0;
  RouterSpec spec;
  std::vector<float> choice_bias;  // These two may be empty.
  std::vector<float> expert_scales;
};

constexpr auto kBySigmoid = RouterSpec::Scoring::kSigmoid;

// Returns the chosen experts of all rows, and then their weights.
std::vector<float> RunRouter(const RouterCase& router, std::vector<float> logits) {
  return Unanimous([&](Ops& ops) {
    RouterSpec spec = router.spec;
    Vector bias;
    Vector scales;
    if (!router.choice_bias.empty()) spec.choice_bias = &(bias = ToVector(ops, router.choice_bias));
    if (!router.expert_scales.empty())
      spec.expert_scales = &(scales = ToVector(ops, router.expert_scales));
    const Matrix z = View(logits, router.experts);
    const int visits = spec.top_k + spec.shared_weights();
    std::vector<float> chosen(z.rows * spec.top_k);
    std::vector<float> weights(z.rows * visits);
    ops.Route(z, spec, {View(chosen, spec.top_k), View(weights, visits)});
    chosen.insert(chosen.end(), weights.begin(), weights.end());
    return chosen;
  });
}

void MaskWorseGroups(const RouterSpec& spec, std::vector<double>& keys) {
  const int size = Count(keys) / spec.groups;
  std::vector<double> merits;
  for (int group = 0; group < spec.groups; ++group) {
    const std::vector own(keys.begin() + group * size, keys.begin() + (group + 1) * size);
    const std::vector<int> order = BestFirst(own);
    merits.push_back(own[order[0]] + own[order[1]]);
  }
  const std::vector<int> order = BestFirst(merits);
  for (int rank = spec.top_groups; rank < spec.groups; ++rank) {
    std::fill_n(&keys[order[rank] * size], size, -HUGE_VAL);
  }
}

std::vector<double> RouterFormula(const RouterCase& router, const std::vector<float>& logits) {
  const RouterSpec& spec = router.spec;
  std::vector<double> chosen;
  std::vector<double> weights;
  for (auto row = logits.begin(); row != logits.end(); row += router.experts) {
    std::vector<double> scores(row, row + router.experts);
    if (spec.scoring != kBySigmoid) scores = LogSoftmax(scores);
    for (double& x : scores) x = spec.scoring == kBySigmoid ? 1 / (1 + std::exp(-x)) : std::exp(x);
    std::vector<double> keys = scores;
    for (int i = 0; i < Count(router.choice_bias); ++i) keys[i] += router.choice_bias[i];
    MaskWorseGroups(spec, keys);
    std::vector<int> best = BestFirst(keys);
    best.resize(spec.top_k);
    std::ranges::sort(best);
    double sum = spec.epsilon;
    for (const int expert : best) sum += scores[expert];
    for (const int expert : best) {
      chosen.push_back(expert);
      weights.push_back(scores[expert] / (spec.normalize ? sum : 1) * spec.scale *
                        (router.expert_scales.empty() ? 1 : router.expert_scales[expert]));
    }
    if (spec.shared == SharedWeight::kOne) weights.push_back(1);
  }
  chosen.insert(chosen.end(), weights.begin(), weights.end());
  return chosen;
}

TEST(Router, FollowsTheFormulaOnEveryBackend) {
  const auto bias = [](int experts) { return RandomNormal(experts, 3, 0.2F); };
  const std::vector<RouterCase> routers{
      {256,
       {.top_k = 8,
        .shared = SharedWeight::kOne,
        .scoring = kBySigmoid,
        .scale = 2.5F,
        .groups = 8,
        .top_groups = 4},
       bias(256)},
      {RouterSpec::kMaxExperts,
       {.top_k = 22, .scoring = kBySigmoid, .scale = 5},
       bias(RouterSpec::kMaxExperts)},
      {7, {.top_k = 3, .scoring = kBySigmoid, .epsilon = 0.25F}},
      {6,
       {.top_k = 4, .normalize = false, .scoring = kBySigmoid, .groups = 3, .top_groups = 2},
       bias(6)},
      {37, {.top_k = 5}, {}, RandomNormal(37, 4)}};
  for (const RouterCase& router : routers) {
    const std::vector<float> logits = RandomNormal(9 * router.experts, 5);
    EXPECT_LT(WorstError(RunRouter(router, logits), RouterFormula(router, logits)), 1e-6)
        << router.experts;
  }
}

TEST(Router, TiesOfGroupsAndOfExpertsGoToTheLowerIndex) {
  const RouterCase router{
      8, {.top_k = 3, .normalize = false, .scoring = kBySigmoid, .groups = 4, .top_groups = 2}};
  // In the second row, logits that differ have equal scores, since those round to 1.
  const std::vector<float> logits{-1, -1, 0, 0, 0, 0, 0, 0, 0, 0, 30, 31, 32, 33, 34, 35};
  EXPECT_EQ(RunRouter(router, logits),
            (std::vector<float>{2, 3, 4, 2, 3, 4, 0.5, 0.5, 0.5, 1, 1, 1}));
}

TEST(Router, ANanSpoilsTheWeightsOfItsRowEvenInAGroupThatIsNotChosen) {
  const RouterCase router{
      4, {.top_k = 1, .normalize = false, .scoring = kBySigmoid, .groups = 2, .top_groups = 1}};
  const float nan = std::nanf("");
  EXPECT_TRUE(SameBits(RunRouter(router, {nan, 9, 0, -1, 0, -1, -2, -3, nan, nan, nan, nan}),
                       std::vector<float>{2, 0, 0, nan, 0.5, nan}));
}

}  // namespace
}  // namespace lockstep::test
