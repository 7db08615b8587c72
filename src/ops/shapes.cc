#include "ops/shapes.h"

#include <algorithm>

namespace lockstep {
namespace {

void CheckSpan(const StateSpan& span, int rows, int slots) {
  const auto check_slot = [&](int slot) {
    CHECK(slot >= 0 && slot < slots, "slot {} of {}", slot, slots);
  };
  check_slot(span.slot);
  if (span.from) check_slot(*span.from);
  CHECK(span.first_row >= 0 && span.drafts >= 0 && span.drafts <= span.rows &&
            span.first_row + span.rows <= rows,
        "rows {}+{} of {}, with {} drafts", span.first_row, span.rows, rows, span.drafts);
  int least = 1;
  for (const Snapshot& snapshot : span.snapshots) {
    CHECK(snapshot.rows >= least && snapshot.rows <= span.rows - span.drafts &&
              snapshot.slot != span.slot,
          "a snapshot to slot {} after {} rows", snapshot.slot, snapshot.rows);
    check_slot(snapshot.slot);
    least = snapshot.rows;
  }
}

void CheckDeltaNetShape(const DeltaNetShape& shape) {
  CHECK(shape.key_heads > 0 && shape.value_heads > 0 && shape.value_heads % shape.key_heads == 0,
        "{} value heads for {} key heads", shape.value_heads, shape.key_heads);
  CHECK(std::min(shape.key_dim, shape.value_dim) > 0 &&
            std::max(shape.key_dim, shape.value_dim) <= DeltaNetShape::kMaxHeadDim,
        "a state of {} by {}", shape.key_dim, shape.value_dim);
  CHECK(shape.conv_width > 0 && shape.conv_width <= DeltaNetShape::kMaxConvWidth,
        "a convolution over {} rows", shape.conv_width);
}

void CheckSequences(std::span<const SequenceSpan> sequences, int batch_rows, int first_position) {
  int rows = 0;
  for (const SequenceSpan& sequence : sequences) {
    CHECK(sequence.start >= first_position, "a row at position {}, before {}", sequence.start,
          first_position);
    rows += sequence.rows;
  }
  CHECK(rows == batch_rows, "sequences of {} rows in a batch of {}", rows, batch_rows);
}

void CheckLayer(int layer, int layers) {
  CHECK(layer >= 0 && layer < layers, "layer {} of {}", layer, layers);
}

}  // namespace

void CheckShape(Matrix x, int rows, int cols) {
  CHECK(x.rows == rows && x.cols == cols, "a matrix of [{}, {}] in place of [{}, {}]", x.rows,
        x.cols, rows, cols);
}

void CheckSize(Matrix x, std::size_t size) {
  CHECK(static_cast<std::size_t>(x.rows) * x.cols == size, "{} values for a matrix of [{}, {}]",
        size, x.rows, x.cols);
}

void CheckFactors(Matrix factors, Matrix x, Matrix out) {
  CheckShape(out, x.rows, x.cols);
  CHECK(factors.rows == x.rows && factors.cols > 0 && x.cols % factors.cols == 0,
        "factors of [{}, {}] for a matrix of [{}, {}]", factors.rows, factors.cols, x.rows, x.cols);
}

void CheckNorm(Matrix x, int group_size, const Vector& gain, Matrix out) {
  CheckShape(out, x.rows, x.cols);
  CHECK(gain.size > 0 && x.cols % gain.size == 0 && group_size > 0 && gain.size % group_size == 0,
        "{} gains for {} columns in groups of {}", gain.size, x.cols, group_size);
}

void CheckLayerNorm(Matrix x, const Vector& gain, const Vector& bias, Matrix out) {
  CheckShape(out, x.rows, x.cols);
  CHECK(gain.size == x.cols && bias.size == x.cols, "{} gains and {} biases for {} columns",
        gain.size, bias.size, x.cols);
}

void CheckRotation(Matrix angles, int head_dim, Matrix x) {
  CHECK(angles.rows == x.rows && angles.cols % 2 == 0 && angles.cols <= head_dim && head_dim > 0 &&
            x.cols % head_dim == 0,
        "angles of [{}, {}] for heads of {} in [{}, {}]", angles.rows, angles.cols, head_dim,
        x.rows, x.cols);
}

void CheckConvolution(Matrix x, std::span<const int> offsets, const Vector& base, Matrix deltas,
                      Matrix out) {
  CheckShape(out, x.rows, x.cols);
  CHECK(x.cols > 0 && base.size > 0 && base.size % x.cols == 0, "{} weights for {} columns",
        base.size, x.cols);
  const int taps = base.size / x.cols;
  CHECK(deltas.rows == x.rows && deltas.cols > 0 && deltas.cols % taps == 0 &&
            x.cols % (deltas.cols / taps) == 0,
        "deltas of [{}, {}] for {} taps of [{}, {}]", deltas.rows, deltas.cols, taps, x.rows,
        x.cols);
  CHECK(Count(offsets) == x.rows, "{} offsets for {} rows", offsets.size(), x.rows);
  for (int row = 0; row < x.rows; ++row) {
    CHECK(offsets[row] >= 0 && offsets[row] <= row, "row {} has offset {}", row, offsets[row]);
  }
}

void CheckEmbedding(const Weight& table, std::span<const TokenId> tokens, Matrix out) {
  CHECK(out.rows == Count(tokens) && out.cols == table.inputs(),
        "{} embeddings of {} into {} by {}", tokens.size(), table.inputs(), out.rows, out.cols);
  for (const TokenId token : tokens) {
    CHECK(ToIndex(token) >= 0 && ToIndex(token) < table.outputs(), "token {} of {}", ToIndex(token),
          table.outputs());
  }
}

void CheckProduct(Matrix x, const Projection& projection) {
  const Weight& weight = *projection.weight;
  const Matrix& out = projection.out;
  CHECK(x.cols == weight.inputs() && out.cols == weight.outputs() && out.rows == x.rows,
        "{} by {} times a weight of {} by {} into {} by {}", x.rows, x.cols, weight.outputs(),
        weight.inputs(), out.rows, out.cols);
  CHECK(projection.bias == nullptr || projection.bias->size == out.cols,
        "a bias of {} for {} outputs", projection.bias->size, out.cols);
}

void CheckHeadProducts(Matrix x, std::span<const std::unique_ptr<Weight>> heads, Matrix out) {
  CHECK(!heads.empty() && x.rows % Count(heads) == 0, "{} rows for {} heads", x.rows, heads.size());
  for (const auto& weight : heads) CheckProduct(x, {.weight = weight.get(), .out = out});
}

void CheckRouter(Matrix logits, const RouterSpec& spec, const Routing& out) {
  const int routed = logits.cols - spec.shared_logits();
  CHECK(spec.top_k > 0 && spec.top_k <= routed && routed <= RouterSpec::kMaxExperts,
        "{} of {} experts", spec.top_k, routed);
  CHECK(spec.top_groups > 0 && spec.top_groups <= spec.groups && routed % spec.groups == 0 &&
            (spec.top_groups == spec.groups || routed >= 2 * spec.groups) &&
            spec.top_k <= routed / spec.groups * spec.top_groups,
        "{} of {} experts in {} of {} groups", spec.top_k, routed, spec.top_groups, spec.groups);
  CHECK(spec.scoring == RouterSpec::Scoring::kSigmoid ||
            (spec.groups == 1 && spec.epsilon == 0 && spec.choice_bias == nullptr),
        "a softmax router with options of a sigmoid one");
  for (const Vector* vector : {spec.choice_bias, spec.expert_scales}) {
    CHECK(vector == nullptr || vector->size == routed, "{} numbers for {} experts", vector->size,
          routed);
  }
  CheckShape(out.experts, logits.rows, spec.top_k);
  CheckShape(out.weights, logits.rows, spec.top_k + spec.shared_weights());
}

void CheckMixture(Matrix x, const Routing& routing, const Experts& experts, Matrix out) {
  const int top_k = routing.top_k();
  CHECK(top_k > 0 && top_k <= Count(experts.routed), "{} of {} experts", top_k,
        experts.routed.size());
  CheckShape(routing.experts, x.rows, top_k);
  CheckShape(routing.weights, x.rows, top_k + (experts.shared ? 1 : 0));
  CHECK(experts.activation.gated() == (experts.routed.front().gate.weight != nullptr),
        "the experts and their activation disagree about a gate");
  CHECK(out.rows == x.rows, "{} results for {} rows", out.rows, x.rows);
}

void CheckCache(const KvShape& shape) {
  CHECK(shape.head_dim > shape.latent && shape.head_dim <= KvShape::kMaxLatentKeyDim &&
            shape.latent >= 0 && shape.value_dim() <= KvShape::kMaxHeadDim && shape.kv_heads > 0,
        "{} heads of {}, with values of {}", shape.kv_heads, shape.head_dim, shape.value_dim());
  CHECK(shape.block_size > 0 && shape.block_size % KvShape::kBlockMultiple == 0,
        "blocks of {} positions", shape.block_size);
  const IndexShape& index = shape.index;
  CHECK(index.layers == 0 || (index.dim > 0 && index.dim <= IndexShape::kMaxDim && index.pool > 0 &&
                              KvShape::kBlockMultiple % index.pool == 0),
        "index keys of {} for {} positions", index.dim, index.pool);
}

void CheckStore(Matrix k, Matrix v, std::span<const SequenceSpan> sequences, int layer,
                const KvShape& shape) {
  const int width = shape.kv_heads * shape.head_dim;
  CHECK(k.cols == width && (shape.latent > 0 ? v.cols == 0 : v.cols == width && v.rows == k.rows),
        "keys of [{}, {}] and values of [{}, {}] for a cache of {}", k.rows, k.cols, v.rows, v.cols,
        width);
  CheckLayer(layer, shape.layers);
  CheckSequences(sequences, k.rows, 0);
}

void CheckAttention(Matrix q, std::span<const SequenceSpan> sequences, const AttentionSpec& spec,
                    const KvShape& shape, Matrix out) {
  const int width = shape.kv_heads * shape.head_dim;
  CHECK(q.cols > 0 && q.cols % width == 0, "queries of {} for a cache of {}", q.cols, width);
  CheckShape(out, q.rows, q.cols / shape.head_dim * shape.value_dim());
  CHECK(spec.window.value_or(1) > 0, "an empty window");
  CHECK(spec.sinks == nullptr || spec.sinks->size * shape.head_dim == q.cols, "{} sinks",
        spec.sinks->size);
  CHECK(!spec.chosen || (spec.chosen->rows == q.rows && spec.chosen->cols > 0 &&
                         shape.index.layers > 0 && !spec.window && spec.causal),
        "a choice of [{}, {}] that does not suit this attention", spec.chosen->rows,
        spec.chosen->cols);
  CheckLayer(spec.layer, shape.layers);
  CheckSequences(sequences, q.rows, spec.first_position);
}

void CheckIndexStore(Matrix k, std::span<const SequenceSpan> sequences, const IndexerSpec& spec,
                     const KvShape& shape) {
  CheckShape(k, k.rows, shape.index.dim);
  CheckLayer(spec.layer, shape.index.layers);
  CheckSequences(sequences, k.rows, spec.first_position);
}

void CheckChoice(Matrix q, std::optional<Matrix> weights, std::span<const SequenceSpan> sequences,
                 const IndexerSpec& spec, const KvShape& shape, Matrix chosen) {
  CheckLayer(spec.layer, shape.index.layers);
  const int heads = q.cols / shape.index.dim;
  CHECK(heads > 0 && heads <= IndexShape::kMaxHeads && q.cols % shape.index.dim == 0,
        "queries of {} for index keys of {}", q.cols, shape.index.dim);
  if (weights) CheckShape(*weights, q.rows, heads);
  CHECK(chosen.rows == q.rows && chosen.cols > 0, "a choice of [{}, {}] for {} rows", chosen.rows,
        chosen.cols, q.rows);
  CheckSequences(sequences, q.rows, spec.first_position);
}

void CheckDeltaNet(const DeltaNetInput& input, std::span<const StateSpan> sequences,
                   const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out) {
  const DeltaNetShape& shape = spec.shape;
  CheckDeltaNetShape(shape);
  const auto& [qkv, a, b] = input;
  const int heads = shape.value_heads;
  CHECK(qkv.cols == shape.channels() && a.cols == heads && b.cols == heads,
        "widths {}, {} and {} for {} channels and {} heads", qkv.cols, a.cols, b.cols,
        shape.channels(), heads);
  CHECK(a.rows == qkv.rows && b.rows == qkv.rows, "{}, {} and {} rows", qkv.rows, a.rows, b.rows);
  CHECK(!out || (out->rows == qkv.rows && out->cols == heads * shape.value_dim),
        "an output of [{}, {}]", out->rows, out->cols);
  CheckShape(states, states.rows, shape.StateFloats());
  CHECK(spec.conv.size == shape.conv_width * qkv.cols && spec.a_log.size == heads &&
            spec.dt_bias.size == heads,
        "parameters of {}, {} and {}", spec.conv.size, spec.a_log.size, spec.dt_bias.size);
  for (const StateSpan& span : sequences) CheckSpan(span, qkv.rows, states.rows);
}

void CheckCausalConv(Matrix x, std::span<const StateSpan> sequences, const CausalConvSpec& spec,
                     Matrix states, std::optional<Matrix> out) {
  const CausalConvShape& shape = spec.shape;
  CHECK(shape.width > 0 && shape.width <= CausalConvShape::kMaxWidth && shape.dilation > 0 &&
            shape.past_rows() <= CausalConvShape::kMaxPastRows,
        "a convolution of {} taps, {} rows apart", shape.width, shape.dilation);
  CheckShape(x, x.rows, shape.channels);
  if (out) CheckShape(*out, x.rows, x.cols);
  CheckShape(states, states.rows, shape.StateFloats());
  CHECK(spec.taps.size == shape.width * x.cols, "{} taps for {} channels", spec.taps.size, x.cols);
  CHECK(!spec.bias || spec.bias->size == x.cols, "{} biases", spec.bias->size);
  for (const StateSpan& span : sequences) CheckSpan(span, x.rows, states.rows);
}

void CheckScan(const ScanInput& input, std::span<const StateSpan> sequences, const ScanSpec& spec,
               Matrix states, std::optional<Matrix> out) {
  const auto [groups, heads, head_dim, state_size] = spec.shape;
  CHECK(groups > 0 && heads > 0 && heads % groups == 0, "{} heads in {} groups", heads, groups);
  CHECK(std::min(state_size, head_dim) > 0 &&
            std::max(state_size, head_dim) <= ScanShape::kMaxDim &&
            state_size % ScanShape::kStateMultiple == 0,
        "a state of {} by {}", state_size, head_dim);
  const int rows = input.x.rows;
  CheckShape(input.x, rows, heads * head_dim);
  CheckShape(input.b, rows, groups * state_size);
  CheckShape(input.c, rows, groups * state_size);
  CheckShape(input.dt, rows, heads);
  if (out) CheckShape(*out, rows, input.x.cols);
  CheckShape(states, states.rows, spec.shape.StateFloats());
  CHECK(spec.a_log.size == heads && spec.dt_bias.size == heads && spec.skip.size == heads,
        "parameters of {}, {} and {}", spec.a_log.size, spec.dt_bias.size, spec.skip.size);
  for (const StateSpan& span : sequences) CheckSpan(span, rows, states.rows);
}

}  // namespace lockstep
