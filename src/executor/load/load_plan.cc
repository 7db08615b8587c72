#include "executor/load/load_plan.h"

#include <vector>

#include "executor/load/device.h"
#include "executor/load/model_files.h"

namespace lockstep {

LoadPlan PlanFromConfig(const Checkpoint& checkpoint, ExecutorOptions options, int ranks) {
  options.dummy_weights = true;
  ModelFiles files(checkpoint, options, ranks);
  std::vector<Shard> shards(ranks);
  for (int rank = 0; rank < ranks; ++rank) shards[rank] = {rank, ranks};
  // One process stands in for all, and so has nobody to exchange with.
  return files.Plan(OpenDevice(options, files.target().dtype, {}), shards, {.local_size = ranks});
}

}  // namespace lockstep
