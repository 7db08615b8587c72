#include "attention.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include "base/thread_pool.h"
#include "ops/cpu/cpu_ops.h"
#include "statistics.h"

namespace lockstep::bench {
namespace {

struct AttentionWork {
  const char* name;
  KvShape shape;
  int heads;
  int rows;
  int context;
  int top_k = 0;
  int index_heads = 0;
};

// Runs twelve independent chains on registers of zeros, and returns the multiply-adds done.
double RunBareFmas([[maybe_unused]] cpu::Isa isa) {
  constexpr int kTurns = 2'000'000;
#if defined(__x86_64__)
#define LOCKSTEP_FMAS(kind)                                                                       \
  asm volatile("vzeroall\n1:\n.irp r,0,1,2,3,4,5,6,7,8,9,10,11\nvfmadd231ps %%" kind "14,%%" kind \
               "15,%%" kind "\\r\n.endr\ndec %0\njnz 1b\nvzeroupper"                              \
               : "+r"(turns)                                                                      \
               :                                                                                  \
               : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",    \
                 "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")
  int turns = kTurns;
  if (isa == cpu::Isa::kScalar) return 0;
  if (isa == cpu::Isa::kAvx2) {
    LOCKSTEP_FMAS("ymm");
    return 12.0 * 8 * kTurns;
  }
  LOCKSTEP_FMAS("zmm");
  return 12.0 * 16 * kTurns;
#undef LOCKSTEP_FMAS
#else
  return 0.0 * kTurns;
#endif
}

// Each round takes another layer, so that the keys come from memory.
void TimeAttention(Ops& ops, cpu::Isa isa, const AttentionWork& work, int rounds) {
  const KvShape& shape = work.shape;
  std::vector<Buffer> buffers;
  std::minstd_rand random;
  const auto matrix = [&](int rows, int cols) {
    const std::size_t size = static_cast<std::size_t>(rows) * cols;
    float* const data = buffers.emplace_back(ops.Allocate(size)).get();
    std::generate_n(data, size, [&] { return std::uniform_real_distribution(-1.0F)(random); });
    return Matrix{data, rows, cols, cols};
  };
  std::vector<BlockId> blocks(work.context / shape.block_size);
  for (int i = 0; i < Count(blocks); ++i) blocks[i] = BlockId{i};
  const auto cache = ops.CreateKvCache(shape, Count(blocks));
  const std::array all{SequenceSpan{work.context, 0, blocks}};
  const Matrix k = matrix(work.context, shape.kv_heads * shape.head_dim);
  for (int layer = 0; layer < shape.layers; ++layer) {
    ops.StoreKv(k, shape.latent > 0 ? Matrix{} : k, *cache->Plan(all), {.layer = layer});
    if (work.top_k == 0) continue;
    ops.StoreIndexKeys(matrix(work.context, shape.index.dim), *cache->Plan(all), {layer});
  }

  const std::array last{SequenceSpan{work.rows, work.context - work.rows, blocks}};
  const auto plan = cache->Plan(last);
  const Matrix q = matrix(work.rows, work.heads * shape.head_dim);
  const Matrix out = matrix(work.rows, work.heads * shape.value_dim());
  const Matrix index_q = matrix(work.rows, work.index_heads * shape.index.dim);
  AttentionSpec spec{.scale = 0.1F};
  if (work.top_k > 0) spec.chosen = matrix(work.rows, work.top_k);
  const int keys = work.top_k > 0 ? work.top_k * shape.index.pool : work.context - work.rows / 2;
  const double fmas = static_cast<double>(q.cols + out.cols) * work.rows * keys;

  ThreadPool& pool = ops.HostThreads();
  Series choice;
  Series attention;
  Series share;
  for (int round = 0; round < rounds; ++round) {
    spec.layer = round % shape.layers;
    choice.Add(1e3 * SecondsFor([&] {
                 if (spec.chosen) ops.ChooseKeys(index_q, {}, *plan, {spec.layer}, *spec.chosen);
               }));
    std::vector<double> bare(pool.size());
    const auto [seconds, bare_seconds] = TimePair(
        round, [&] { ops.AttendStored(q, *plan, spec, out); },
        [&] { pool.ParallelFor(pool.size(), [&](int i, int) { bare[i] = RunBareFmas(isa); }); });
    attention.Add(1e3 * seconds);
    if (bare[0] > 0) share.Add(100 * fmas / seconds / (bare[0] * pool.size() / bare_seconds));
  }
  fmt::print("{}, {}, {} row{} at {}: {} ms", work.name, NameOf(shape.dtype), work.rows,
             work.rows == 1 ? "" : "s", work.context, attention.Summary(2));
  if (RunBareFmas(isa) > 0) fmt::print(", {}% of peak", share.Summary(0));
  fmt::print("{}\n", spec.chosen ? ", after " + choice.Summary(2) + " ms to choose" : "");
}

}  // namespace

void BenchmarkAttention(int threads, int rounds) {
  constexpr KvShape kLatent{.layers = 8, .kv_heads = 1, .head_dim = 576, .latent = 512};
  KvShape fp8 = kLatent;
  fp8.dtype = DType::kFloat8E4M3;
  KvShape indexed = kLatent;
  indexed.index = {kLatent.layers, 128, 1};
  constexpr KvShape kPooled{.layers = 4, .kv_heads = 2, .head_dim = 256, .index = {4, 128, 4}};
  const cpu::Isa isa = cpu::ChooseIsa();
  const auto ops = cpu::CreateCpuOps({.threads = threads, .isa = isa});
  for (const AttentionWork& work : std::initializer_list<AttentionWork>{
           {"DeepSeek V3", kLatent, 128, 1, 8192},
           {"DeepSeek V3", fp8, 128, 1, 8192},
           {"GLM-4.7-Flash", kLatent, 20, 1, 8192},
           {"GLM-4.7-Flash", fp8, 20, 1, 8192},
           {"GLM-4.7-Flash", kLatent, 20, 64, 2048},
           {"DeepSeek V3.2", indexed, 128, 1, 8192, 2048, 64},
           {"DeepSeek V3.2", indexed, 128, 1, 32768, 2048, 64},
           {"Qwen3.8-Flash-Next", kPooled, 24, 1, 32768, 512, 4},
           {"Qwen3.8-Flash-Next", kPooled, 24, 32, 32768, 512, 4},
           {"Gemma 4", {.layers = 4, .kv_heads = 2, .head_dim = 512}, 16, 64, 2048}}) {
    TimeAttention(*ops, isa, work, rounds);
  }
}

}  // namespace lockstep::bench
