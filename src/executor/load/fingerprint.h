#pragma once

#include <span>
#include <string>

#include "checkpoint/config.h"
#include "checkpoint/weight_digest.h"
#include "executor/load/load_plan.h"
#include "ops/ops.h"
#include "parallel/rank_group.h"

namespace lockstep {

// The digest that a rank fills as it loads. The ranks of a host read the same files, so they divide
// the rows among them. Every host reads all rows, since its copy of the files may differ.
WeightDigest StartWeightDigest(Ops& ops, const RankGroup& ranks);

// The fingerprint of all that decides a model's logits, which is the same on every rank. All ranks
// call this together. Throws ConfigError if they have loaded different models.
std::string AgreeOnFingerprint(const RankGroup& ranks, const NumericSettings& numeric,
                               const Config& config, std::span<const RopeSpec> ropes,
                               const WeightDigest& weights);

}  // namespace lockstep
