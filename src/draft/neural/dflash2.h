#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "checkpoint/config.h"
#include "draft/neural/drafter_source.h"
#include "draft/neural/transition_head.h"
#include "models/blueprint.h"
#include "models/layer.h"

// What DFlash 2 adds to DFlash. `settings` look in "dflash_config" first, and the functions that
// read them throw ConfigError.
namespace lockstep {

bool IsDflash2(const Config& settings);

// The convolutions of one part of a layer. Their weights are a base plus a projection of its input.
struct PartConvolutions {
  Vector before;  // The bases, as in Ops::Convolve.
  Vector after;
  SplitLinear deltas;  // Gives those of `before`, and then those of `after`.
};

struct LayerConvolutions {
  PartConvolutions attention;
  PartConvolutions mlp;

  // The floats of scratch that RunConvolvedLayer takes for each row, beyond those of RunLayer.
  std::int64_t ScratchWidth() const;
};

LayerConvolutions LoadLayerConvolutions(WeightLoader& loader, const Config& settings,
                                        const LayerOptions& layer);

// Updates the residual stream `x`. `offsets` has each row's index within its block.
void RunConvolvedLayer(const ForwardContext& context, const Layer& layer,
                       const LayerConvolutions& convolutions, std::span<const int> offsets,
                       Scratch scratch, Matrix x);

// Loads the selector for the output matrix `head`.
std::unique_ptr<const TransitionHead> LoadCandidateSelector(const DrafterSource& source,
                                                            const Config& settings,
                                                            const Blueprint& blueprint,
                                                            const DraftHead& head);

}  // namespace lockstep
