#include "ranks.h"

#include <barrier>
#include <future>

#include <fmt/core.h>

#include "base/log.h"
#include "checkpoint/digest.h"
#include "engine/engine.h"
#include "executor/load/load_runner.h"
#include "executor/local_executor.h"
#include "text/vocabulary.h"

namespace lockstep::test {
namespace {

std::vector<Transcript> ServeOn(Runner& runner, const SpeculativeConfig& speculation,
                                std::span<const Request> requests, int at_once) {
  const Vocabulary none(std::vector<Vocabulary::Entry>{});
  LocalExecutor executor(runner);
  Engine engine(executor, none, {.speculation = speculation});
  return Serve(engine, requests, at_once);
}

}  // namespace

void OnEachRank(int size, const std::function<void(int rank)>& body) {
  std::vector<std::future<void>> threads(size);
  for (int rank = 0; rank < size; ++rank)
    threads[rank] = std::async(std::launch::async, body, rank);
  for (std::future<void>& thread : threads) thread.get();
}

std::vector<RankGroup> MakeGroup(int size) {
  const auto barrier = std::make_shared<std::barrier<>>(size);
  const auto values = std::make_shared<std::vector<std::string>>(size);
  std::vector<RankGroup> group(size);
  for (int rank = 0; rank < size; ++rank) {
    group[rank] = {.rank = rank, .size = size, .local_rank = rank, .local_size = size};
    group[rank].exchange = [=](const std::string& value) {
      (*values)[rank] = value;
      barrier->arrive_and_wait();
      std::vector<std::string> all = *values;
      barrier->arrive_and_wait();
      return all;
    };
  }
  return group;
}

Ensemble::Ensemble(const std::filesystem::path& folder, const ExecutorOptions& options,
                   std::span<const int> sizes) {
  const auto add_group = [&](int size) {
    std::vector<Rank>& ranks = groups_.emplace_back(size);
    const std::vector<RankGroup> group = MakeGroup(size);
    OnEachRank(size, [&](int rank) {
      ExecutorOptions own = options;
      own.observe_draft_logits = [&digest = ranks[rank].draft_logits](std::span<const float> row) {
        digest = Digest().Add(digest).Add(std::as_bytes(row)).value();
      };
      ranks[rank].runner = LoadRunner(folder, own, group[rank]);
    });
  };
  add_group(1);
  for (const int size : sizes) add_group(size);
}

template <typename Call>
auto Ensemble::Compare(const char* name, const Call& call) {
  const Rank& lone = groups_.front().front();
  auto expected = call(*lone.runner);
  for (int group = 1; group < Count(groups_); ++group) {
    const std::vector<Rank>& ranks = groups_[group];
    std::vector<decltype(expected)> results(ranks.size());
    OnEachRank(Count(ranks), [&](int rank) { results[rank] = call(*ranks[rank].runner); });
    for (int rank = 0; rank < Count(ranks) && difference_.empty(); ++rank) {
      if (results[rank] == expected && ranks[rank].draft_logits == lone.draft_logits &&
          ranks[rank].runner->info().fingerprint == info().fingerprint) {
        continue;
      }
      difference_ = fmt::format("{} differs on rank {} of {}", name, rank, ranks.size());
    }
  }
  return expected;
}

BatchResult Ensemble::Run(const Batch& batch) {
  return Compare("Run", [&](Runner& runner) { return runner.Run(batch); });
}

void Ensemble::Replay(std::span<const StateReplay> replays) {
  Compare("Replay", [&](Runner& runner) {
    runner.Replay(replays);
    return 0;
  });
}

std::vector<std::vector<TokenId>> Ensemble::Draft(std::span<const DraftEntry> entries) {
  // A runner notes its progress in each request, of which a real rank has its own copy.
  std::vector<int> progress;
  for (const DraftEntry& entry : entries) progress.push_back(*entry.blocks_read);
  return Compare("Draft", [&](Runner& runner) {
    if (&runner == groups_.front().front().runner.get()) return runner.Draft(entries);
    std::vector<int> own_progress = progress;
    std::vector<DraftEntry> own(entries.begin(), entries.end());
    for (int i = 0; i < Count(own); ++i) own[i].blocks_read = &own_progress[i];
    return runner.Draft(own);
  });
}

Comparison CompareSizes(const std::filesystem::path& folder, ExecutorOptions options,
                        const SpeculativeConfig& speculation, std::span<const int> sizes,
                        std::span<const Request> requests) {
  SetLogLevel(LogLevel::kError);
  options.threads = 1;
  options.max_model_len = 256;
  options.blocks = 512;
  options.state_slots = 64;
  options.poison_stale_slots = true;
  const std::unique_ptr<Runner> plainest = LoadRunner(folder, options);
  const std::vector<Transcript> expected =
      ServeOn(*plainest, {.num_speculative_tokens = 0}, requests, 1);

  if (speculation.method) options.drafter = {speculation.method, speculation.model};
  Ensemble ensemble(folder, options, sizes);
  Comparison comparison{.replies = ServeOn(ensemble, speculation, requests, 40)};
  comparison.difference = ensemble.difference();
  if (ensemble.info().fingerprint != plainest->info().fingerprint)
    comparison.difference = "fingerprint";
  for (int i = 0; i < Count(requests) && comparison.difference.empty(); ++i) {
    const Transcript& reply = comparison.replies[i];
    comparison.difference = Difference(reply, expected[i]).value_or(reply.finish.value().error);
  }
  return comparison;
}

}  // namespace lockstep::test
