#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "base/system.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/attention_spec.h"
#include "ops/causal_conv.h"
#include "ops/delta_net.h"
#include "ops/dtype.h"
#include "ops/elementwise.h"
#include "ops/experts.h"
#include "ops/kv_cache.h"
#include "ops/rope_growth.h"
#include "ops/sample.h"
#include "ops/selective_scan.h"
#include "ops/tensor.h"
#include "ops/weight.h"

namespace lockstep {

class ThreadPool;

// One product of Ops::Linear: out = x W^T + bias, or out += that.
struct Projection {
  const Weight* weight = nullptr;
  const Vector* bias = nullptr;  // Optional.
  Matrix out;
  bool accumulate = false;
};

// A rotary embedding: dimension i of a head pairs with i + frequencies.size(), and the pair turns
// by float(position) * frequencies[i]. Dimensions beyond the pairs stay as they are.
struct RopeSpec {
  std::vector<float> frequencies;
  float magnitude = 1;  // Multiplies both cosine and sine.
  RopeGrowth growth;    // Multiplies the magnitude.

  // The columns that Ops::RopeAngles writes.
  int angles() const { return 2 * Count(frequencies); }

  bool operator==(const RopeSpec&) const = default;
};

// A device: its memory, and every operation that a model needs. One thread at a time.
//
// Each output number follows one recipe (docs/internals/arithmetic.md), so a row's bits depend on
// nothing else in the batch, nor on threads or the instruction set. Spans are in host memory and
// are read before the call returns. Shapes that do not fit are a broken invariant. A failed
// allocation throws std::bad_alloc, and a failed device RankFault.
class Ops {
 public:
  virtual ~Ops() = default;

  // Names the device for the log: "cpu (avx2, 2 threads)".
  virtual std::string Description() const = 0;
  virtual HostMemory Memory() const = 0;

  virtual Arithmetic arithmetic() const = 0;

  // An operand is a matrix that only products will read. If they round their input to a narrower
  // type anyway, it may be stored in that type, which saves memory traffic and changes no bit.
  // RmsNorm, Glu, GatedLinear, SigmoidGate, Multiply and Attention can write operands, and the
  // operations that copy rows can read and write them. Every other matrix is float32.
  virtual DType operand_type() const { return DType::kFloat32; }

  // The host's threads that pack weights. The caller may use them between calls.
  virtual ThreadPool& HostThreads() = 0;

  // Memory is undefined until written, and takes up room only then.
  virtual Buffer Allocate(std::size_t floats) = 0;

  // Returns a cache for each of `shapes`. They share one pool of blocks, each of which is as large
  // as the largest shape needs, so a block holds the keys and values of one cache at a time.
  virtual KvCaches CreateKvCaches(std::span<const KvShape> shapes, int blocks) = 0;
  std::unique_ptr<KvCache> CreateKvCache(const KvShape& shape, int blocks) {
    return std::move(CreateKvCaches({&shape, 1}, blocks).front());
  }

  // Copy between a matrix and dense rows on the host.
  virtual void Upload(std::span<const float> values, Matrix out) = 0;
  virtual void Download(Matrix x, std::span<float> values) = 0;

  virtual std::unique_ptr<Weight> CreateWeight(const HostMatrix& source,
                                               Quantization quantization) = 0;
  // Returns the bytes() of that weight, without reading `source.data`.
  virtual std::int64_t WeightBytes(const HostMatrix& source, Quantization quantization) const = 0;

  // out[r] = table[tokens[r]]. The table can serve as a tied output head too.
  virtual void Embed(const Weight& table, std::span<const TokenId> tokens, Matrix out) = 0;

  // out[r] = x[rows[r]].
  virtual void GatherRows(Matrix x, std::span<const int> rows, Matrix out) = 0;

  // out[rows[r]] = x[r]. No row may be named twice.
  virtual void ScatterRows(Matrix x, std::span<const int> rows, Matrix out) = 0;

  // out[r][columns[c]] = x[r][c], in float32. No column may be named twice.
  virtual void ScatterColumns(Matrix x, std::span<const int> columns, Matrix out) {
    for (int row = 0; row < x.rows; ++row) {
      ScatterRows({x.Row(row), x.cols, 1, 1}, columns, {out.Row(row), out.cols, 1, 1});
    }
  }

  // out = x, and out += x. The two may not overlap.
  virtual void Copy(Matrix x, Matrix out) = 0;
  virtual void Add(Matrix x, Matrix out) = 0;

  virtual void Zero(Matrix out) = 0;

  // Multiplies column c of `x` by factors[c], in place.
  virtual void Scale(const Vector& factors, Matrix x) = 0;

  // out = factors * x. Each row of `x` is cut into factors.cols equal runs, and a run has one
  // factor. `out` may be `x`.
  virtual void Multiply(Matrix factors, Matrix x, Matrix out) = 0;

  // Replaces each element of `x` with the function's value for it.
  virtual void Map(const Elementwise& function, Matrix x) = 0;

  // Runs products that share their input, which is prepared once. No output may overlap `x`.
  virtual void Linear(Matrix x, std::span<const Projection> projections) = 0;

  // gate.out = Glu(Gate(x), Up(x)). `up.out` is float32 room that a device may use, and neither
  // product accumulates.
  virtual void GatedLinear(Matrix x, const Activation& activation, const Projection& gate,
                           const Projection& up) {
    Linear(x, std::array{gate, up});
    Glu(activation, gate.out, up.out, gate.out);
  }

  // Multiplies each head by a matrix of its own: out[i] = x[i] W^T, with W = heads[i % n] for n
  // heads. So `x` and `out` have a row for each token and head. The weights have one shape and
  // format, and no order of inputs. `out` may not overlap `x`.
  virtual void LinearHeads(Matrix x, std::span<const std::unique_ptr<Weight>> heads,
                           Matrix out) = 0;

  // Normalises each row to a mean of 0 and a variance of 1, then applies `gain` and `bias`. `out`
  // may be `x`.
  virtual void LayerNorm(Matrix x, const Vector& gain, const Vector& bias, float epsilon,
                         Matrix out) = 0;

  // Normalises each run of gain.size columns by itself: a whole row, or each head. `out` may be
  // `x`.
  void RmsNorm(Matrix x, const Vector& gain, float epsilon, Matrix out) {
    GroupRmsNorm(x, gain.size, gain, epsilon, out);
  }

  // Does the same to each run of `group_size` columns. `gain` covers one run or several, and
  // repeats along the row.
  virtual void GroupRmsNorm(Matrix x, int group_size, const Vector& gain, float epsilon,
                            Matrix out) = 0;

  // Applies a gated linear unit. `out` may be either input.
  virtual void Glu(const Activation& activation, Matrix gate, Matrix up, Matrix out) = 0;

  // out = sigmoid(gate) * x. `out` may be either input.
  virtual void SigmoidGate(Matrix gate, Matrix x, Matrix out) = 0;

  // Convolves each column of `x` along the rows, with weights that differ from row to row:
  //
  //   out[r][c] = sum over taps t <= offsets[r] of (base[t][c] + deltas[r][t][g]) x[r - t][c]
  //
  // `offsets` counts the earlier rows of each row's sequence. `base` is [taps, x.cols]. `deltas` is
  // [rows, taps * groups], where a group g is a run of columns c. `out` may overlap no input.
  virtual void Convolve(Matrix x, std::span<const int> offsets, const Vector& base, Matrix deltas,
                        Matrix out) = 0;

  // Chooses each row's experts. `logits` has a column for each routed expert, then one for the
  // shared expert if there is one. A NaN among them makes a weight of that row NaN.
  virtual void Route(Matrix logits, const RouterSpec& spec, const Routing& out) = 0;

  // Adds to each row of `out` the weighted results of the experts that `routing` names for that
  // row of `x`. `out` may overlap no input.
  virtual void AddExperts(Matrix x, const Routing& routing, const Experts& experts, Matrix out) = 0;

  // These three treat a row of several residual streams as runs of equal width, x[r][s].
  //
  // out[r] = the mean over s of sigmoid(gates[r][s]) * x[r][s]. It may overwrite `gates`, and `out`
  // may be an operand.
  virtual void MixStreams(Matrix gates, Matrix x, Matrix out) = 0;
  // x[r][s] += weights[r][s] * y[r], where `weights` has a column for each stream.
  virtual void AddToStreams(Matrix y, Matrix weights, Matrix x) = 0;
  // out[r][s] = sigmoid(sign(d) sqrt(max(|d|, 1e-6))), where d = a[r][s] . b[r][s] / sqrt(width).
  virtual void MatchStreams(Matrix a, Matrix b, Matrix out) = 0;

  // angles[r] = the cosines, then the sines, for positions[r]. Computed once for all layers.
  virtual void RopeAngles(const RopeSpec& rope, std::span<const int> positions, Matrix angles) = 0;

  // Turns each head of `x`, [rows, heads * head_dim], in place.
  virtual void Rotate(Matrix angles, int head_dim, Matrix x) = 0;

  // Stores `k` and `v`, [rows, kv_heads * head_dim], in the plan's cache. Then each row of `q`,
  // [rows, heads * head_dim], attends through the cache to the positions of its sequence up to its
  // own. What other slots hold, NaN included, has no effect. It may overwrite those of `q`, `k` and
  // `v` that `spec` transforms. `out` is [rows, heads * value_dim()], and may overlap no input. For
  // a cache of latents, `v` is Matrix{}.
  virtual void Attention(Matrix q, Matrix k, Matrix v, AttentionPlan& plan,
                         const AttentionSpec& spec, Matrix out) = 0;

  // Attends as Attention does, without storing. The cache already holds the rows' own positions.
  void AttendStored(Matrix q, AttentionPlan& plan, const AttentionSpec& spec, Matrix out) {
    Attention(q, {}, {}, plan, spec, out);
  }

  // Transforms and stores `k` and `v` as Attention does, without attending.
  virtual void StoreKv(Matrix k, Matrix v, AttentionPlan& plan, const AttentionSpec& spec) = 0;

  // Pools, transforms and stores an indexer's keys, [rows, index.dim]. It may overwrite `k`.
  virtual void StoreIndexKeys(Matrix k, AttentionPlan& plan, const IndexerSpec& spec) = 0;

  // Scores the stored key of each group of positions that is complete at a row:
  //
  //   score = sum over heads h of weights[row][h] * max(q[row][h] . key, 0)
  //
  // `q` is [rows, heads * index.dim], and may be overwritten. Without `weights`, all are 1.
  // `chosen`, [rows, top_k], gets the best groups as whole numbers in ascending order, and then -1
  // if there are too few. Ties go to the earlier group.
  virtual void ChooseKeys(Matrix q, std::optional<Matrix> weights, AttentionPlan& plan,
                          const IndexerSpec& spec, Matrix chosen) = 0;

  // Runs one layer of ops/delta_net.h. `states` is [slots, spec.shape.StateFloats()], and each of
  // its rows starts on a cache line. `out`, [rows, value_heads * value_dim], may overlap no input.
  // Without `out` it only advances the state, for less work. So to accept drafts, keep their rows
  // of `input` and pass those again as rows that are not drafts: the state gets the bits that it
  // would have had if they never were.
  virtual void DeltaNet(const DeltaNetInput& input, std::span<const StateSpan> sequences,
                        const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out) = 0;

  // These run ops/causal_conv.h and ops/selective_scan.h. They treat spans, states and `out` as
  // DeltaNet does, and `out` is as wide as x.
  virtual void CausalConv(Matrix x, std::span<const StateSpan> sequences,
                          const CausalConvSpec& spec, Matrix states, std::optional<Matrix> out) = 0;
  virtual void SelectiveScan(const ScanInput& input, std::span<const StateSpan> sequences,
                             const ScanSpec& spec, Matrix states, std::optional<Matrix> out) = 0;

  // These let a device check its kernels for `shape` while a model loads. They throw ConfigError.
  virtual void PrepareDeltaNet(const DeltaNetShape& /*shape*/) {}
  virtual void PrepareScan(const ScanShape& /*shape*/) {}

  // Chooses a token for each row of `logits`, which it may overwrite.
  virtual void SampleRows(Matrix logits, std::span<const SampleSpec> specs,
                          std::span<Sample> out) = 0;

  // A device may put work off until a result is asked for. This waits until all of it is done.
  virtual void Finish() {}
};

}  // namespace lockstep
