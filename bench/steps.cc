#include <memory>
#include <vector>

#include "benchmarks.h"
#include "cache/cache_manager.h"
#include "executor/local_executor.h"
#include "harness/dice.h"
#include "machine.h"
#include "statistics.h"

namespace lockstep::bench {
namespace {

constexpr int kContext = 128;
constexpr int kPrefill = 512;

// One sequence of random tokens on an executor.
class Stepper {
 public:
  explicit Stepper(Executor& executor)
      : executor_(&executor), cache_(executor.info().cache, /*prefix_caching=*/false) {
    CHECK(cache_.TryOpen(sequence_, "", {}, kPrefill, kPrefill, 0), "the cache is too small");
    cache_.Grow(sequence_, kPrefill);
  }

  // Seconds for a prompt of `rows` tokens.
  double Prefill(int rows) { return Run(0, rows, 0); }

  // Seconds for a step after kContext tokens that verifies `rows` - 1 drafts.
  double Decode(int rows) { return Run(kContext, rows, rows - 1); }

 private:
  double Run(int start, int rows, int drafts) {
    BatchEntry entry{.start = start,
                     .drafts = drafts,
                     .tables = sequence_.tables(),
                     .state = cache_.UseState(sequence_, start),
                     .first_sampled_row = rows - drafts - 1,
                     .samples = std::vector<SampleSpec>(drafts + 1)};
    for (int row = 0; row < rows; ++row) {
      entry.tokens.push_back(TokenId{dice_.Between(0, executor_->info().vocab_size - 1)});
    }
    const Batch batch{.entries = {entry}};
    return SecondsFor([&] { executor_->Run(batch); });
  }

  Executor* executor_;
  CacheManager cache_;
  SequenceCache sequence_;
  test::Dice dice_{1};
};

}  // namespace

void BenchmarkSteps(const std::filesystem::path& folder, ExecutorOptions options, int rounds) {
  options.dummy_weights = true;
  options.max_model_len = 2 * kPrefill;
  const std::unique_ptr<Executor> executor = CreateLocalExecutor(folder, options);
  const WeightSizes sizes = executor->info().weights;
  Stepper stepper(*executor);
  Series prefill;
  for (int round = 0; round < CeilDiv(rounds, 10); ++round) {
    prefill.Add(kPrefill / stepper.Prefill(kPrefill));
  }
  const std::int64_t peak_memory = PeakMemory();

  BandwidthMeter meter(options.threads.value());
  Series bandwidth;
  Series step;
  Series share;
  Series six_rows;
  Series sixteen_rows;
  for (int round = 0; round < rounds; ++round) {
    const double bytes_per_second = meter.Measure();
    stepper.Decode(1);  // The threads have gone to sleep.
    const double one_row = stepper.Decode(1);
    bandwidth.Add(bytes_per_second / 1e9);
    step.Add(one_row * 1e3);
    share.Add(100 * static_cast<double>(sizes.read_per_token) / one_row / bytes_per_second);
    six_rows.Add(stepper.Decode(6) / one_row);
    sixteen_rows.Add(stepper.Decode(16) / one_row);
  }

  const auto gigabytes = [](std::int64_t bytes) { return static_cast<double>(bytes) / 1e9; };
  fmt::print("\nSteps of {}, random weights, after {} tokens, {} rounds\n", folder.string(),
             kContext, rounds);
  fmt::print("  read bandwidth, GB/s              {}\n", bandwidth.Summary(1));
  fmt::print("  weights read per token, GB        {:.3f}\n", gigabytes(sizes.read_per_token));
  fmt::print("  step of 1 row, ms                 {}\n", step.Summary(1));
  fmt::print("  weights streamed, % of bandwidth  {}\n", share.Summary(0));
  fmt::print("  6 rows / 1 row                    {}\n", six_rows.Summary(2));
  fmt::print("  16 rows / 1 row                   {}\n", sixteen_rows.Summary(2));
  fmt::print("  prefill of {}, tokens/s          {}\n", kPrefill, prefill.Summary(0));
  fmt::print("  peak memory, GB                   {:.2f}, for {:.2f} of weights\n",
             gigabytes(peak_memory), gigabytes(sizes.resident));
}

}  // namespace lockstep::bench
