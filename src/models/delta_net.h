#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "checkpoint/config.h"
#include "models/layer_parts.h"
#include "models/pass.h"
#include "models/scratch.h"

namespace lockstep {

// How a checkpoint stores the input projections.
enum class DeltaNetLayout {
  kSeparate,   // in_proj_qkv, in_proj_z, in_proj_a and in_proj_b.
  kByKeyHead,  // in_proj_qkvz and in_proj_ba, with the rows of each key head together.
};

struct DeltaNetOptions {
  StateShape shape;  // `layers` means nothing here.
  DeltaNetLayout layout = DeltaNetLayout::kSeparate;
  int state_layer = 0;
};

// Throws ConfigError.
DeltaNetOptions ReadDeltaNetOptions(const Config& config, DeltaNetLayout layout);

// Gated DeltaNet (ops/delta_net.h), up to its output projection. It has this rank's heads.
struct DeltaNetWeights {
  LinearWeights qkv;
  LinearWeights a;
  LinearWeights b;
  LinearWeights gate;
  NormWeights norm;  // Of each value head.
  DeltaNetSpec spec;
  Split results;
};

// The part of a state that one rank keeps.
StateShape ShardState(const Shard& shard, StateShape shape);

DeltaNetWeights LoadDeltaNet(WeightLoader& loader, const std::string& module, int hidden,
                             float epsilon, const DeltaNetOptions& options);

// The columns of ModelMemory::draft_log.
int DraftLogWidth(const StateShape& shape);

// The floats of scratch that Mix takes for each row.
std::int64_t ScratchWidth(const DeltaNetWeights& w);

// `h` is [rows, hidden] and `out` [rows, w.results.local().count]. Advances each sequence's state
// up to its first draft, and logs the drafts.
void Mix(const Pass& pass, const DeltaNetWeights& w, Matrix h, Scratch scratch, Matrix out);

// Advances states through drafts that Mix logged. The spans' rows are those of the log.
void ReplayDrafts(Ops& ops, const DeltaNetWeights& w, std::span<const StateSpan> spans,
                  const ModelMemory& memory);

}  // namespace lockstep
