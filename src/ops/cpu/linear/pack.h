#pragma once

#include "base/thread_pool.h"
#include "ops/cpu/linear/packed_weight.h"
#include "ops/quantize.h"
#include "ops/weight.h"

namespace lockstep::cpu {

// Fills `weight` from `source`, and quantises if its layout has codes where `source` has floats.
void Pack(ThreadPool& pool, const HostMatrix& source, const recipe::Quantizers& quantizers,
          PackedWeight& weight);

}  // namespace lockstep::cpu
