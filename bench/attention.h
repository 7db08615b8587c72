#pragma once

namespace lockstep::bench {

// Times attention over latents and chosen keys, interleaved with a bare loop of fused
// multiply-adds.
void BenchmarkAttention(int threads, int rounds);

}  // namespace lockstep::bench
