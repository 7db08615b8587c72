#pragma once

#include <optional>

#include "ops/cuda/launcher.h"
#include "ops/ops.h"

// These implement their namesakes in Ops. `ops` transforms the keys and queries.
namespace lockstep::cuda {

void StoreIndexKeys(Ops& ops, Launcher& launcher, Matrix k, AttentionPlan& plan,
                    const IndexerSpec& spec);
void ChooseKeys(Ops& ops, const Context& context, Matrix q, std::optional<Matrix> weights,
                AttentionPlan& plan, const IndexerSpec& spec, Matrix chosen);

}  // namespace lockstep::cuda
