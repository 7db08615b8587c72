// What the tensor cores' arithmetics cost in accuracy, on their scalar recipes.

#include <vector>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "models/harness.h"
#include "support/full_test.h"

namespace lockstep::test {
namespace {

FULL_TEST(Arithmetics, OfTensorCoresStayCloseToFloat32OnRealWeights) {
  if (!RealModel()) GTEST_SKIP() << "set LOCKSTEP_TEST_MODEL to run on real weights";
  const std::vector<TokenId> tokens = ReadExpected("real_model").tokens;
  const auto exact = Score(*Load(*RealModel(), {.dtype = DType::kFloat32}), tokens);
  for (const Arithmetic arithmetic : {Arithmetic::kAmpere, Arithmetic::kHopper}) {
    const double mean =
        MeanKl(exact, Score(*Load(*RealModel(), {.arithmetic = arithmetic}), tokens));
    fmt::print("{}: mean KL divergence {:.2e} at {} positions\n", NameOf(arithmetic), mean,
               exact.size());
    EXPECT_LT(mean, 5e-4) << NameOf(arithmetic);
  }
}

}  // namespace
}  // namespace lockstep::test
