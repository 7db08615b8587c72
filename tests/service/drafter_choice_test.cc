#include <cstdint>
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/hub/names.h"
#include "executor/load/drafter_candidates.h"
#include "service/drafter_catalogue.h"

namespace lockstep::test {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

TEST(Catalogue, EveryEntryIsSourcedAndCanBeFound) {
  for (const Json& entry : ParseJson(DrafterCatalogueText())) {
    const auto drafter = entry.at("drafter").get<std::string>();
    EXPECT_TRUE(hub::IsRepoId(drafter)) << drafter;
    EXPECT_NE(entry.at("source"), "") << drafter;
    EXPECT_THAT(FindInCatalogue(entry.at("model").get<std::string>()),
                testing::Contains(Field(&CatalogueEntry::drafter, drafter)));
  }
}

TEST(Catalogue, KnowsAModelByItsNameWhereverItIs) {
  for (const char* model :
       {"huggingfacetb/smollm2-1.7b-instruct", "mirror/SmolLM2-1.7B-Instruct-FP8-dynamic",
        "/models/SmolLM2-1.7B-Instruct/", "hub/models--a--SmolLM2-1.7B-Instruct/snapshots/1f"}) {
    EXPECT_THAT(FindInCatalogue(model),
                ElementsAre(Field(&CatalogueEntry::drafter, "HuggingFaceTB/SmolLM2-135M-Instruct")))
        << model;
  }
  for (const char* model : {"HuggingFaceTB/SmolLM2-1.7B", "Qwen/Qwen3-4B-Instruct-2507", "", ".",
                            "/", "snapshots/1f", "models--", "Qwen3-8B/other"}) {
    EXPECT_THAT(FindInCatalogue(model), IsEmpty()) << model;
  }
  EXPECT_TRUE(HaveOnePublisher("Qwen/a", "qwen/b"));
  EXPECT_FALSE(HaveOnePublisher("Qwen/a", "Qwen2/a"));
}

constexpr std::int64_t kMebibyte = 1 << 20;
constexpr std::int64_t kNoMappingLimit = std::numeric_limits<std::int64_t>::max();

// A model of 1,000 MiB, one request of which takes 100 blocks of 1 MiB.
LoadPlan PlanAlone(std::int64_t mebibytes, const ExecutorOptions& options) {
  SetLogLevel(LogLevel::kError);
  LoadPlan plan{
      .needs = {.weight_bytes = 1000 * kMebibyte, .kv_block_bytes = kMebibyte, .positions = 1600},
      .available = {mebibytes * kMebibyte, mebibytes * kMebibyte}};
  plan.memory = PlanMemory(plan.needs, options, plan.available);
  return plan;
}

// The blocks that are left beside a drafter, or nothing if it is left out.
std::optional<int> BlocksBeside(DraftMethod method, int weight_mebibytes, int mebibytes,
                                const ExecutorOptions& options = {.memory_utilization = 1}) {
  const LoadPlan alone = PlanAlone(mebibytes, options);
  MemoryNeeds needs = alone.needs;
  needs.weight_bytes += weight_mebibytes * kMebibyte;
  try {
    return FitCandidate({method}, needs, alone, options, kNoMappingLimit).cache.blocks;
  } catch (const ConfigError&) {
    return std::nullopt;
  }
}

TEST(FitCandidate, WantsAmpleMemoryForAllButTheCheckpointsOwnHead) {
  using enum DraftMethod;
  EXPECT_EQ(BlocksBeside(kSelf, 250, 10'000), 4096);
  EXPECT_EQ(BlocksBeside(kSelf, 250, 3000), 1500);  // Of 2,000. As much again stays free.
  EXPECT_EQ(BlocksBeside(kSelf, 251, 3000), std::nullopt);
  EXPECT_EQ(BlocksBeside(kMtp, 1900, 3000), 100);
  EXPECT_EQ(BlocksBeside(kMtp, 1901, 3000), std::nullopt);
}

TEST(FitCandidate, LeavesACacheWhoseSizeWasGiven) {
  using enum DraftMethod;
  for (const ExecutorOptions& options :
       {ExecutorOptions{.blocks = 1900}, ExecutorOptions{.kv_cache_bytes = 1900 * kMebibyte}}) {
    EXPECT_EQ(BlocksBeside(kMtp, 100, 3000, options), 1900);
    EXPECT_EQ(BlocksBeside(kMtp, 101, 3000, options), std::nullopt);
    EXPECT_EQ(BlocksBeside(kSelf, 51, 3000, options), std::nullopt);
  }
}

TEST(FitCandidate, NeverShortensTheContextOrOverdrawsTheMemory) {
  std::mt19937 dice(20);
  const auto below = [&](int limit) { return static_cast<std::int64_t>(dice() % limit); };
  int fitted = 0;
  constexpr int kCases = 500;
  for (int i = 0; i < kCases; ++i) {
    const LoadPlan alone = PlanAlone(1120 + below(500), {});
    MemoryNeeds needs = alone.needs;
    needs.weight_bytes += below(100) * kMebibyte;
    needs.drafter_block_bytes = below(kMebibyte / 2);
    const DrafterOptions candidate{i % 2 == 0 ? DraftMethod::kMtp : DraftMethod::kEagle3};
    try {
      const MemoryPlan plan = FitCandidate(candidate, needs, alone, {}, kNoMappingLimit);
      EXPECT_EQ(plan.max_model_len, alone.memory.max_model_len);
      EXPECT_GE(plan.cache.blocks * plan.cache.block_size, plan.max_model_len);
      EXPECT_LE(needs.weight_bytes + plan.cache.blocks * needs.block_bytes(),
                0.9 * alone.available.available);
      ++fitted;
    } catch (const ConfigError& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("KV cache"));
    }
  }
  EXPECT_GT(fitted, kCases / 10);
  EXPECT_LT(fitted, kCases - kCases / 10);
}

}  // namespace
}  // namespace lockstep::test
