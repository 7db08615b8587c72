#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "../statistics.h"
#include "base/error.h"
#include "cache/cache_manager.h"
#include "commands.h"
#include "executor/load/load_runner.h"

namespace lockstep::bench {
namespace {

struct StepSizes {
  int streams;
  int context;
  int prompt;
  int rounds;
};

constexpr int kVerifiedRows = 6;

class StepTimer {
 public:
  StepTimer(const StepSizes& sizes, std::optional<Arithmetic> arithmetic, const std::string& folder)
      : sizes_(sizes),
        runner_(LoadRunner(folder, Options(sizes, arithmetic))),
        cache_(runner_->info().cache, /*prefix_caching=*/false),
        sequences_(sizes.streams) {}

  // The contexts of many streams take longest to fill, so they come last.
  void TimeAll() {
    Prefill(0, sizes_.context);
    Decode("decode", 1, 1);
    Decode("verify", 1, kVerifiedRows);

    cache_.Close(sequences_[0]);
    Prefill(0, sizes_.prompt);  // This one grows the workspace.
    cache_.Close(sequences_[0]);
    Print({.name = "prefill",
           .shape = {{"rows", sizes_.prompt}},
           .timing = {.device = Prefill(0, sizes_.prompt)}});

    cache_.Close(sequences_[0]);
    for (int stream = 0; stream < sizes_.streams; ++stream) Prefill(stream, sizes_.context);
    Decode("batch", sizes_.streams, 1);
  }

 private:
  static ExecutorOptions Options(const StepSizes& sizes, std::optional<Arithmetic> arithmetic) {
    ExecutorOptions options{.arithmetic = arithmetic,
                            .dummy_weights = true,
                            .device = DeviceChoice::kCuda,
                            .max_model_len = sizes.prompt + kVerifiedRows,
                            .max_batch_tokens = sizes.prompt,
                            .max_num_seqs = sizes.streams};
    options.blocks = sizes.streams * CeilDiv(sizes.context + kVerifiedRows, options.block_size);
    return options;
  }

  // Returns seconds.
  double Prefill(int stream, int rows) {
    const int length = rows + kVerifiedRows;
    if (!cache_.TryOpen(sequences_[stream], "", {}, rows, length, 0)) {
      throw Error("Stream {} does not fit. The model may have only full attention.", stream);
    }
    cache_.Grow(sequences_[stream], length);
    const Batch batch{.entries = {Entry(stream, 0, rows, 0)}};
    return SecondsFor([&] { runner_->Run(batch); });
  }

  void Decode(const char* name, int streams, int rows) {
    Batch batch;
    for (int stream = 0; stream < streams; ++stream) {
      batch.entries.push_back(Entry(stream, sizes_.context, rows, rows - 1));
    }
    Series seconds;
    // The first two rounds make the graph.
    for (int round = -2; round < sizes_.rounds; ++round) {
      const double taken = SecondsFor([&] { runner_->Run(batch); });
      if (round >= 0) seconds.Add(taken);
    }
    Print({.name = name,
           .shape = {{"streams", streams}, {"rows", rows}, {"context", sizes_.context}},
           .bytes = static_cast<double>(runner_->info().weights.read_per_token),
           .timing = {.device = seconds.Quantile(0.5)}});
  }

  BatchEntry Entry(int stream, int start, int rows, int drafts) {
    BatchEntry entry{.request = RequestId{stream},
                     .start = start,
                     .drafts = drafts,
                     .tables = sequences_[stream].tables(),
                     .state = cache_.UseState(sequences_[stream], start + rows - drafts),
                     .first_sampled_row = rows - drafts - 1,
                     .samples = std::vector<SampleSpec>(drafts + 1)};
    for (int row = 0; row < rows; ++row) {
      entry.tokens.push_back(TokenId{(stream * 7919 + row * 104729) % runner_->info().vocab_size});
    }
    return entry;
  }

  StepSizes sizes_;
  std::unique_ptr<Runner> runner_;
  CacheManager cache_;
  std::vector<SequenceCache> sequences_;
};

}  // namespace

void TimeSteps(Scale scale, std::optional<Arithmetic> arithmetic, const std::string& folder) {
  constexpr StepSizes kFull{.streams = 64, .context = 1024, .prompt = 8192, .rounds = 21};
  constexpr StepSizes kTiny{.streams = 2, .context = 4, .prompt = 9, .rounds = 1};
  StepTimer(scale == Scale::kTiny ? kTiny : kFull, arithmetic, folder).TimeAll();
}

}  // namespace lockstep::bench
