#pragma once

#include <optional>
#include <span>

#include "ops/causal_conv.h"
#include "ops/cuda/launcher.h"
#include "ops/delta_net.h"
#include "ops/selective_scan.h"

namespace lockstep::cuda {

// These keep the contracts of their namesakes in Ops.
void DeltaNet(const Context& context, const DeltaNetInput& input,
              std::span<const StateSpan> sequences, const DeltaNetSpec& spec, Matrix states,
              std::optional<Matrix> out);
void CausalConv(const Context& context, Matrix x, std::span<const StateSpan> sequences,
                const CausalConvSpec& spec, Matrix states, std::optional<Matrix> out);
void SelectiveScan(const Context& context, const ScanInput& input,
                   std::span<const StateSpan> sequences, const ScanSpec& spec, Matrix states,
                   std::optional<Matrix> out);

}  // namespace lockstep::cuda
