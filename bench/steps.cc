#include <memory>

#include "benchmarks.h"
#include "executor/load/load_runner.h"
#include "executor/local_executor.h"
#include "machine.h"
#include "statistics.h"
#include "stepper.h"

namespace lockstep::bench {

void BenchmarkSteps(const std::filesystem::path& folder, ExecutorOptions options, int rounds) {
  options.dummy_weights = true;
  options.max_model_len = 2 * kPrefill;
  LocalExecutor executor(LoadRunner(folder, options));
  const WeightSizes sizes = executor.info().weights;
  Stepper stepper(executor);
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
