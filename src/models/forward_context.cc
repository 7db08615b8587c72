#include "models/forward_context.h"

namespace lockstep {

ForwardContext::ForwardContext(Ops& device, const ModelInput& batch, const ModelMemory& kept,
                               Matrix rope_angles)
    : ops(device), input(batch), memory(kept), angles(rope_angles) {
  for (int group = 0; group < Count(input.sequences); ++group) {
    plans.push_back(memory.caches[group]->Plan(input.sequences[group]));
  }
}

}  // namespace lockstep
