#include "service/service.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/log.h"
#include "engine/engine.h"
#include "harness/transcript.h"
#include "harness/workload.h"
#include "service/memory_checkpoint.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

constexpr int kRequests = 8;

ServiceOptions TinyOptions(const std::filesystem::path& model) {
  SetLogLevel(LogLevel::kError);
  return {.model = model,
          .executor = {.threads = 1, .max_model_len = 256, .blocks = 256},
          .speculation = {.num_speculative_tokens = 0}};
}

std::vector<Transcript> Replies(const Service& service, const Observer& observer = {}) {
  const ServedModel& model = service.model();
  Engine engine(*model.executor, model.vocabulary(), service.engine_options(), observer);
  return Serve(engine, MixedRequests(kRequests), kRequests);
}

TEST(Service, ACheckpointInMemoryGivesTheBitsOfItsFolder) {
  std::optional<TempDir> folder(std::in_place);
  std::filesystem::copy(Fixture("models/llama"), folder->path());
  folder->Write("generation_config.json", R"({"top_k": 7, "eos_token_id": 123})");
  ServiceOptions options = TinyOptions(folder->path());
  const Service stored(options);
  const std::unique_ptr<const Checkpoint> checkpoint = CopyIntoMemory(folder->path());
  folder.reset();

  // This drafter reads the target's tensors a second time.
  options.speculation = {
      .num_speculative_tokens = 3, .adaptive = false, .method = DraftMethod::kSelf};
  const Service in_memory(options, *checkpoint);
  EXPECT_EQ(in_memory.context().fingerprint, stored.context().fingerprint);
  EXPECT_EQ(in_memory.context().defaults.top_k, 7);
  EXPECT_THAT(in_memory.engine_options().eos_tokens, testing::Contains(TokenId{123}));

  const std::vector<Transcript> expected = Replies(stored);
  const std::vector<Transcript> actual = Replies(in_memory);
  for (int i = 0; i < kRequests; ++i) {
    EXPECT_EQ(actual[i].finish.value().error, "") << "request " << i;
    EXPECT_EQ(Difference(actual[i], expected[i]), std::nullopt) << "request " << i;
  }
  EXPECT_GT(TotalUsage(actual).accepted_draft_tokens, 0);
  EXPECT_GT(TotalUsage(actual).rejected_draft_tokens, 0);
}

// An executor stops the process if it gets a larger batch than it has planned its memory for.
TEST(Service, TheSchedulerKeepsToTheExecutorsLimits) {
  ServiceOptions options = TinyOptions(Fixture("models/llama"));
  options.executor.max_batch_tokens = 16;
  options.executor.max_num_seqs = 2;
  int most_running = 0;
  Replies(Service(options), [&](const EngineReport& report) {
    most_running = std::max(most_running, report.running);
  });
  EXPECT_EQ(most_running, 2);
}

}  // namespace
}  // namespace lockstep::test
