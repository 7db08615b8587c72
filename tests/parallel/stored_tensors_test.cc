// What several ranks make of a checkpoint's bytes, its cache scales and its head.

#include <algorithm>
#include <array>
#include <fstream>
#include <set>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/safetensors.h"
#include "executor/load/load_runner.h"
#include "harness/workload.h"
#include "ranks.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

Comparison CompareWithDrafts(const char* model, const ExecutorOptions& options, DraftMethod method,
                             const std::vector<int>& sizes) {
  std::vector<Request> requests = MixedRequests(6);
  for (Request& request : requests) request.stopping = {.max_tokens = 12};
  Comparison comparison = CompareSizes(
      Fixture(model), options, {.num_speculative_tokens = 3, .adaptive = false, .method = method},
      sizes, requests);
  EXPECT_EQ(comparison.difference, "");
  EXPECT_GT(TotalUsage(comparison.replies).accepted_draft_tokens, 0);
  EXPECT_GT(TotalUsage(comparison.replies).rejected_draft_tokens, 0);
  return comparison;
}

// Two ranks divide the three KV heads unevenly, and of four ranks, two share one.
TEST(CacheScales, GiveTheBitsOfALoneRankAndServeItsDrafter) {
  const auto usage = [](DType kv_dtype, const std::vector<int>& sizes) {
    return TotalUsage(CompareWithDrafts("formats/cache_scales", {.kv_cache_dtype = kv_dtype},
                                        DraftMethod::kSelf, sizes)
                          .replies);
  };
  // This drafter reads the target's cache. It could make nothing of that without the scales.
  EXPECT_GT(3 * usage(DType::kFloat8E4M3, {2, 4}).accepted_draft_tokens,
            2 * usage(DType::kBFloat16, {}).accepted_draft_tokens);
}

TEST(TiedHead, YieldsToAStoredHeadOnEveryRankAndInADrafterThatBorrowsIt) {
  const Comparison untied = CompareWithDrafts("drafters/hybrid", {}, DraftMethod::kMtp, {});
  const Comparison tied =
      CompareWithDrafts("drafters/hybrid", {.hf_overrides = R"({"tie_word_embeddings": true})"},
                        DraftMethod::kMtp, {3});
  for (int i = 0; i < Count(tied.replies); ++i) {
    EXPECT_EQ(Difference(tied.replies[i], untied.replies[i]), std::nullopt) << "request " << i;
  }
  EXPECT_EQ(TotalUsage(tied.replies).accepted_draft_tokens,
            TotalUsage(untied.replies).accepted_draft_tokens);
}

// A copy of a model in which one bit of one number differs, `share` of the way through the head.
class EditedCopy {
 public:
  explicit EditedCopy(double share) {
    std::filesystem::copy(Fixture("models/qwen3"), path());
    const MappedFile file(Fixture("models/qwen3/model.safetensors"));
    const std::vector<StoredTensor> tensors = ListTensors(file);
    const auto head = std::ranges::find(tensors, "lm_head.weight", &StoredTensor::name)->bytes;
    const std::byte& byte = head[static_cast<int>(share * (Count(head) - 1))];
    std::fstream copy(path() / "model.safetensors", std::ios::in | std::ios::out);
    copy.seekp(&byte - file.bytes().data()).put(static_cast<char>(byte ^ std::byte{1}));
  }

  const std::filesystem::path& path() const { return folder_.path(); }

 private:
  TempDir folder_;
};

// Returns each rank's fingerprint or refusal. There is a host for each folder.
std::vector<std::string> StartOn(const std::vector<std::filesystem::path>& hosts, int ranks_each) {
  SetLogLevel(LogLevel::kError);
  std::vector<RankGroup> group = MakeGroup(Count(hosts) * ranks_each);
  std::vector<std::string> outcomes(group.size());
  OnEachRank(Count(group), [&](int rank) {
    group[rank].local_rank = rank % ranks_each;
    group[rank].local_size = ranks_each;
    try {
      const ExecutorOptions options{.threads = 1, .max_model_len = 16, .blocks = 4};
      outcomes[rank] =
          LoadRunner(hosts[rank / ranks_each], options, group[rank])->info().fingerprint;
    } catch (const ConfigError& error) {
      outcomes[rank] = error.what();
    }
  });
  return outcomes;
}

TEST(Fingerprint, FollowsEachRanksRowsHoweverTheRanksAreSpread) {
  std::set<std::string> seen;
  for (const double share : {0.0, 0.5, 1.0}) {
    const EditedCopy model(share);
    const std::string lone = StartOn({model.path()}, 1).front();
    EXPECT_THAT(lone, testing::StartsWith("fp_"));
    EXPECT_TRUE(seen.insert(lone).second);
    EXPECT_THAT(StartOn({model.path()}, 3), testing::Each(lone));
    EXPECT_THAT(StartOn({model.path(), model.path()}, 2), testing::Each(lone));
  }
}

TEST(Fingerprint, StopsHostsWhoseCopiesDifferInOneBit) {
  for (const double share : {0.0, 1.0}) {
    const EditedCopy other(share);
    EXPECT_THAT(StartOn({Fixture("models/qwen3"), other.path()}, 2),
                testing::Each(testing::HasSubstr("Ranks 0 and 2 differ in their checkpoint")));
  }
}

}  // namespace
}  // namespace lockstep::test
