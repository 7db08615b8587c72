#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "models/mixer.h"

namespace lockstep {

// A part of a layer that updates the residual stream in place, with no norm or sum around it.
// Running it changes nothing in it.
struct StreamStage {
  virtual ~StreamStage() = default;

  // The floats of scratch that Apply takes for each row.
  virtual std::int64_t ScratchWidth() const = 0;

  // Updates `x` on every rank. Recurrent state advances as in Mixer::Mix.
  virtual void Apply(const ForwardContext& context, Scratch scratch, Matrix x) const = 0;

  // As in Mixer.
  virtual void ReplayDrafts(Ops& /*ops*/, std::span<const StateSpan> /*spans*/,
                            const ModelMemory& /*memory*/) const {}

  std::optional<StateClaim> state;
  int lookback = 0;  // How many tokens before a row's own it reads.
};

}  // namespace lockstep
