#include "ops/self_check/cases.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

namespace lockstep::self_check {
namespace {

// Maps a value from -1 to 1 to an integer from 0 up to `count`.
int Below(int count, float value) {
  return std::min(static_cast<int>((value + 1) / 2 * static_cast<float>(count)), count - 1);
}

std::vector<int> Shuffled(Recorder& recorder, int count) {
  const std::vector<float> keys = recorder.RandomValues(count);
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(keys[i], i); });
  return order;
}

// `bits_of` gives each element in its low `size` bytes.
template <typename BitsOf>
std::vector<std::byte> RandomElements(Recorder& recorder, int count, int size,
                                      const BitsOf& bits_of) {
  std::vector<std::byte> bytes(static_cast<std::size_t>(count) * size);
  std::byte* next = bytes.data();
  for (const float value : recorder.RandomValues(count)) {
    const std::uint32_t bits = bits_of(value);
    std::memcpy(next, &bits, size);
    next += size;
  }
  return bytes;
}

std::uint32_t FloatBits(DType dtype, float value) {
  if (dtype == DType::kFloat32) return std::bit_cast<std::uint32_t>(value);
  return dtype == DType::kFloat16 ? FloatToFloat16(value) : FloatToBFloat16(value);
}

std::uint32_t ScaleBits(ScaleType type, float value) {
  if (type == ScaleType::kE8M0) return 120 + Below(6, value);
  const float scale = (value + 1.5F) / 32;
  if (type == ScaleType::kE4M3) return FloatToFloat8<DType::kFloat8E4M3>(scale);
  return FloatBits(static_cast<DType>(type), scale);
}

// Returns rows that start at odd addresses, with gaps between them.
Matrix RandomView(Recorder& recorder, int rows, int cols) {
  return recorder.Random(rows, cols + 3).Cols(1, cols);
}

// Widens a view to include its gaps, which nothing may write.
Matrix Whole(Matrix view) {
  return {view.At(0, -1), view.rows, view.cols + 3, view.stride, view.dtype};
}

// Returns rows that are aligned as a model's are, with NaNs between them.
Matrix AlignedOperand(Recorder& recorder, int rows, int cols) {
  const Matrix whole = recorder.RandomOperand(rows, RoundUp(cols + 1, 8));
  const Matrix gaps = whole.Cols(cols, whole.cols - cols);
  recorder.ops().Upload(std::vector(rows * gaps.cols, std::nanf("")), gaps);
  return whole.Cols(0, cols);
}

SampleSpec RandomSpec(Recorder& recorder, int row, int tokens) {
  const std::vector<float> dice = recorder.RandomValues(16);
  const auto tokens_from = [&](int first, int step) {
    std::vector<TokenId> list;
    for (int token = first; token < tokens; token += step) list.push_back(TokenId{token});
    return list;
  };
  SampleSpec spec{.temperature = std::array{0.0F, 0.05F, 0.7F, 3.0F}[Below(4, dice[0])],
                  .min_p = dice[1] > 0.5F ? 0.2F : 0,
                  .top_k = dice[2] > 0 ? 1 + Below(60, dice[3]) : 0,
                  .top_p = std::min(dice[4] + 1.01F, 1.0F),
                  .seed = std::bit_cast<std::uint32_t>(dice[5]) * std::uint64_t{0x9E3779B97F4A7C15},
                  .position = 1000 * row,
                  .logprobs_mode = static_cast<LogprobsMode>(row % 4)};
  if (dice[6] > -0.6F) spec.top_logprobs = Below(24, dice[7]);
  if (dice[8] > 0.8F) spec.given = TokenId{Below(tokens, dice[9])};
  if (row % 5 == 2 && !spec.given) {
    spec.top_logprobs = 0;
    spec.scored_tokens = tokens_from(0, 1 + tokens / 6);
    std::ranges::reverse(spec.scored_tokens);
  }
  if (dice[10] > 0.4F) {
    spec.grammar_mask = std::make_shared<TokenMask>(std::max(tokens / 40, 1), 0xF0F0A5A5);
  }
  if (dice[11] > 0.6F) spec.allowed = tokens_from(0, 1 + tokens / 12);
  if (dice[12] > 0) spec.banned = tokens_from(2, 7);
  if (dice[13] > 0) {
    spec.repeated = tokens_from(0, 3);
    spec.repetition_penalty = 1.3F;
    for (const TokenId token : tokens_from(0, 5)) spec.bias.push_back({token, dice[14]});
    for (const TokenId token : tokens_from(0, 2)) spec.penalties.push_back({token, dice[15]});
  }
  return spec;
}

// The rows that RunSpans needs beyond its longest prompt.
constexpr int kExtraSpanRows = 5;

using StatefulOperation =
    std::function<void(std::span<const StateSpan>, Matrix states, std::optional<Matrix> out)>;

// Runs an operation that has `floats` of state and `cols` results for each row.
void RunSpans(Recorder& recorder, const std::string& name, int floats, int cols, int rows,
              const StatefulOperation& run) {
  Ops& ops = recorder.ops();
  // The slots start out as NaNs, and have other layers' state between them.
  const Buffer pool = ops.Allocate(4 * (floats + 16));
  const Matrix states{pool.get() + 16, 4, floats, floats + 16};
  ops.Upload(std::vector(4 * (floats + 16), std::nanf("")),
             {pool.get(), 4, floats + 16, floats + 16});
  const Matrix out = RandomView(recorder, rows + kExtraSpanRows, cols);

  const std::array snapshots{Snapshot{1, 2}, Snapshot{rows - 1, 3}};
  run(std::array{StateSpan{.rows = rows, .slot = 0, .snapshots = snapshots},
                 StateSpan{.first_row = rows + 1, .rows = 4, .drafts = 3, .slot = 1}},
      states, out);
  recorder.Record(name, Whole(out));
  run(std::array{StateSpan{.first_row = rows + 2, .rows = 2, .from = 1, .slot = 1}}, states,
      std::nullopt);
  const std::array back{Snapshot{1, 3}};
  run(std::array{StateSpan{.rows = 2, .drafts = 1, .from = 1, .slot = 1},
                 StateSpan{.first_row = 2, .rows = 2, .from = 3, .slot = 0, .snapshots = back},
                 StateSpan{.first_row = 4, .rows = 1, .from = 2, .slot = 2}},
      states, out);
  run(std::array{StateSpan{.first_row = 5, .rows = 1, .from = 3, .slot = 3}}, states, out);
  recorder.Record(name + " from saved states", Whole(out));
}

}  // namespace

std::unique_ptr<Weight> RandomWeight(Recorder& recorder, const Storage& storage, int outputs,
                                     int inputs) {
  if (!storage.encoding) {
    const auto bytes = RandomElements(recorder, outputs * inputs, SizeOf(storage.dtype),
                                      [&](float value) { return FloatBits(storage.dtype, value); });
    return recorder.ops().CreateWeight({bytes.data(), storage.dtype, outputs, inputs},
                                       storage.quantization);
  }
  Encoding encoding = *storage.encoding;
  const CodeType type = encoding.code_type;
  const bool nibbles = type == CodeType::kInt4 || type == CodeType::kE2M1;
  const int groups = CeilDiv(outputs, encoding.group_outputs) *
                     CeilDiv(inputs, std::min(encoding.group_inputs, inputs));
  const auto codes = RandomElements(
      recorder, outputs * (nibbles ? CeilDiv(inputs, 2) : inputs), 1, [&](float value) {
        const int code = Below(256, value);
        return type == CodeType::kE4M3 && code % 128 == 127 ? 0 : code;
      });
  const auto scales =
      RandomElements(recorder, groups, SizeOf(encoding.scale_type),
                     [&](float value) { return ScaleBits(encoding.scale_type, value); });
  const auto zero_points = RandomElements(
      recorder, groups, 1, [&](float value) { return Below(nibbles ? 16 : 256, value); });
  const std::vector<int> order = Shuffled(recorder, inputs);
  encoding.scales = scales.data();
  encoding.zero_points = reinterpret_cast<const std::uint8_t*>(zero_points.data());
  encoding.input_order = order.data();
  return recorder.ops().CreateWeight({codes.data(), storage.dtype, outputs, inputs, encoding},
                                     Quantization::kNone);
}

void RunRows(Recorder& recorder, int rows, int size) {
  Ops& ops = recorder.ops();
  const Matrix x = RandomView(recorder, rows, 3 * size);
  const Matrix out = RandomView(recorder, rows, x.cols);
  const std::vector<int> order = Shuffled(recorder, rows);
  ops.RmsNorm(x, recorder.RandomVector(size), 1e-5F, out);
  recorder.Record("RMS normalisation", Whole(out));
  ops.GroupRmsNorm(x, size, recorder.RandomVector(x.cols), 1e-5F, out);
  recorder.Record("RMS normalisation by groups", Whole(out));
  const Vector bias = recorder.RandomVector(x.cols);
  ops.LayerNorm(out, recorder.RandomVector(x.cols), bias, 1e-5F, out);
  recorder.Record("layer normalisation", Whole(out));
  ops.Glu(kSwiGlu, x, out, out);
  recorder.Record("SwiGLU", Whole(out));
  ops.Glu(kGeGlu, x, out, out);
  recorder.Record("GeGLU", Whole(out));
  ops.Glu(ClampedSwiGlu(1.702F, 0.5F), x, out, out);
  recorder.Record("clamped SwiGLU", Whole(out));
  ops.Glu(kSquaredRelu, x, x, out);
  recorder.Record("squared ReLU", Whole(out));
  ops.SigmoidGate(x, out, out);
  recorder.Record("the sigmoid gate", Whole(out));
  ops.Add(x, out);
  recorder.Record("an addition", Whole(out));
  ops.Scale(recorder.RandomVector(out.cols), out);
  recorder.Record("scaling columns", Whole(out));
  ops.Multiply(x, out, out);
  ops.Multiply(x.Cols(0, 3), out, out);
  recorder.Record("multiplying elements", Whole(out));
  using enum Elementwise::Kind;
  for (const Elementwise::Kind kind : {kIdentity, kSigmoid, kSoftplus, kTanh}) {
    const Matrix mapped = RandomView(recorder, rows, size);
    ops.Map({kind, 12, 0.3F}, mapped);
    recorder.Record("a function of each element", Whole(mapped));
  }
  ops.Zero(out.Cols(2 * size, size));
  recorder.Record("zeroing columns", Whole(out));
  ops.GatherRows(out, order, x);
  ops.Copy(x.Cols(0, size), out.Cols(size, size));
  ops.ScatterRows(out, order, x);
  recorder.Record("copying rows", Whole(x));
  const std::vector<int> columns = Shuffled(recorder, x.cols);
  ops.ScatterColumns(out.Cols(0, size), std::span(columns).first(size), x);
  recorder.Record("scattering columns", Whole(x));

  std::vector<int> offsets(rows);
  for (int row = 0; row < rows; ++row) offsets[row] = row % 4;
  const Vector base = recorder.RandomVector(2 * x.cols);
  ops.Convolve(x, offsets, base, RandomView(recorder, rows, 2 * 3), out);
  recorder.Record("a convolution along rows", Whole(out));

  const Matrix matches = RandomView(recorder, rows, 3);
  ops.MatchStreams(x, out, matches);
  recorder.Record("matching streams", Whole(matches));
  const Matrix mixed = RandomView(recorder, rows, size);
  ops.MixStreams(RandomView(recorder, rows, x.cols), x, mixed);
  ops.AddToStreams(mixed, matches, out);
  recorder.Record("mixing streams", Whole(out));

  std::vector<int> positions = order;
  for (int& position : positions) position = position * 4099 + 7;
  const Matrix angles = RandomView(recorder, rows, 2 * size);
  ops.RopeAngles({recorder.RandomValues(size), 1.25F, {0.1F, 3000}}, positions, angles);
  recorder.Record("the rotary angles", Whole(angles));
  if (size == 1) return;
  ops.Rotate(angles.Cols(0, size / 2 * 2), size, x);
  recorder.Record("the rotary embedding", Whole(x));
}

void RunProducts(Recorder& recorder, const Storage& storage, int outputs, int inputs,
                 std::span<const int> rows) {
  Ops& ops = recorder.ops();
  const auto first = RandomWeight(recorder, storage, outputs, inputs);
  const auto second = RandomWeight(recorder, storage, 3, inputs);
  const Vector bias = recorder.RandomVector(outputs);
  for (const int count : rows) {
    const Matrix out = RandomView(recorder, count, outputs + 3);
    ops.Linear(RandomView(recorder, count, inputs),
               std::array{Projection{first.get(), &bias, out.Cols(0, outputs), true},
                          Projection{second.get(), nullptr, out.Cols(outputs, 3)}});
    recorder.Record(fmt::format("a matrix product of {} rows", count), Whole(out));
  }
  const std::array tokens{TokenId{outputs - 1}, TokenId{0}, TokenId{outputs * 5 / 8}};
  const Matrix out = RandomView(recorder, Count(tokens), inputs);
  ops.Embed(*first, tokens, out);
  recorder.Record("an embedding", Whole(out));
}

void RunHeadProducts(Recorder& recorder, const Storage& storage, std::span<const int> tokens) {
  constexpr int kHeads = 3;
  std::array<std::unique_ptr<Weight>, kHeads> heads;
  for (auto& weight : heads) weight = RandomWeight(recorder, storage, 19, 36);
  for (const int count : tokens) {
    const Matrix out = RandomView(recorder, count * kHeads, heads[0]->outputs());
    recorder.ops().LinearHeads(RandomView(recorder, out.rows, heads[0]->inputs()), heads, out);
    recorder.Record(fmt::format("the heads' products for {} tokens", count), Whole(out));
  }
}

void RunOperandRows(Recorder& recorder, int rows, int cols) {
  Ops& ops = recorder.ops();
  const Matrix x = RandomView(recorder, rows, cols);
  const Matrix y = RandomView(recorder, rows, cols);
  const Matrix out = recorder.RandomOperand(rows, cols + 3).Cols(1, cols);
  ops.RmsNorm(x, recorder.RandomVector(cols), 1e-5F, out);
  recorder.RecordOperand("RMS normalisation into an operand", Whole(out));
  ops.Glu(kSwiGlu, x, y, out);
  recorder.RecordOperand("SwiGLU into an operand", Whole(out));
  ops.SigmoidGate(x, y, out);
  recorder.RecordOperand("the sigmoid gate into an operand", Whole(out));
  ops.Multiply(x, y, out);
  recorder.RecordOperand("multiplying into an operand", Whole(out));
  ops.MixStreams(RandomView(recorder, rows, 2 * cols), RandomView(recorder, rows, 2 * cols), out);
  recorder.RecordOperand("mixing streams into an operand", Whole(out));
  const std::vector<int> order = Shuffled(recorder, rows);
  const Matrix other = recorder.RandomOperand(rows, cols);
  ops.GatherRows(out, order, other);
  ops.ScatterRows(other, Shuffled(recorder, rows), out);
  recorder.RecordOperand("copying an operand's rows", Whole(out));
}

void RunOperandProducts(Recorder& recorder, const Storage& storage, int outputs, int inputs,
                        std::span<const int> rows) {
  Ops& ops = recorder.ops();
  const auto gate = RandomWeight(recorder, storage, outputs, inputs);
  const auto up = RandomWeight(recorder, storage, outputs, inputs);
  const Vector bias = recorder.RandomVector(outputs);
  const std::array activations{kSwiGlu, kGeGlu, ClampedSwiGlu(1.702F, 1.5F)};
  for (const int count : rows) {
    const Matrix x = AlignedOperand(recorder, count, inputs);
    const Matrix sums = RandomView(recorder, count, outputs);
    ops.Linear(x, std::array{Projection{gate.get(), &bias, sums, true}});
    recorder.Record(fmt::format("a product of an operand of {} rows", count), Whole(sums));
    const Matrix out = recorder.RandomOperand(count, outputs + 3).Cols(1, outputs);
    ops.GatedLinear(x, activations[count % activations.size()],
                    {gate.get(), count % 2 == 0 ? &bias : nullptr, out},
                    {up.get(), count % 2 == 0 ? nullptr : &bias, sums});
    recorder.RecordOperand(fmt::format("a gated unit of {} rows", count), Whole(out));
  }
}

void RunMixture(Recorder& recorder, const MixtureCase& mixture, std::span<const int> rows) {
  int made = 0;
  const auto part = [&](int outputs, int inputs) {
    Expert::Part result{RandomWeight(recorder, mixture.storages[made++ % mixture.storages.size()],
                                     outputs, inputs)};
    if (mixture.clamped) result.bias = recorder.RandomVector(outputs);
    return result;
  };
  const auto expert = [&](int width) {
    return Expert{mixture.gated ? part(width, mixture.hidden) : Expert::Part{},
                  part(width, mixture.hidden), part(mixture.hidden, width)};
  };
  Experts experts;
  for (int i = 0; i < mixture.experts; ++i) {
    experts.routed.push_back(expert(mixture.width + i * mixture.width_step));
  }
  if (mixture.shared) experts.shared = expert(mixture.width + 9);
  if (mixture.clamped) experts.activation = ClampedSwiGlu(1.702F, 1.5F);
  if (!mixture.gated) experts.activation = kSquaredRelu;

  RouterSpec router{mixture.top_k, mixture.normalize,
                    mixture.shared ? SharedWeight::kGated : SharedWeight::kNone};
  Vector choice_bias;
  Vector expert_scales;
  if (mixture.sigmoid_groups > 0) {
    choice_bias = recorder.RandomVector(mixture.experts);
    expert_scales = recorder.RandomVector(mixture.experts);
    if (mixture.shared) router.shared = SharedWeight::kOne;
    router.scoring = RouterSpec::Scoring::kSigmoid;
    router.scale = 2.5F;
    router.expert_scales = &expert_scales;
    router.epsilon = 1e-6F;
    router.choice_bias = &choice_bias;
    router.groups = mixture.sigmoid_groups;
    router.top_groups = CeilDiv(mixture.sigmoid_groups, 2);
  }

  for (const int count : rows) {
    const Matrix logits = RandomView(recorder, count, mixture.experts + router.shared_logits());
    // The logits are so coarse that some tie.
    std::vector<float> coarse = recorder.RandomValues(logits.rows * logits.cols);
    for (float& logit : coarse) logit = std::round(8 * logit) / 3;
    recorder.ops().Upload(coarse, logits);
    const Routing routing{RandomView(recorder, count, mixture.top_k),
                          RandomView(recorder, count, mixture.top_k + router.shared_weights())};
    recorder.ops().Route(logits, router, routing);
    recorder.Record("the choice of experts", Whole(routing.experts));
    recorder.Record("the weighting of experts", Whole(routing.weights));
    const Matrix out = RandomView(recorder, count, mixture.hidden);
    const Matrix x =
        (mixture.operand ? AlignedOperand : RandomView)(recorder, count, mixture.hidden);
    recorder.ops().AddExperts(x, routing, experts, out);
    recorder.Record(fmt::format("a mixture of experts for {} rows", count), Whole(out));
  }
}

namespace {

// Stores an indexer's keys for the plan's `rows`.
void StoreRandomIndex(Recorder& recorder, const AttentionCase& attention, AttentionPlan& plan,
                      int rows) {
  const IndexShape& index = attention.shape.index;
  if (index.layers == 0) return;
  const Vector gain = recorder.RandomVector(index.dim);
  const IndexerSpec spec{.layer = index.layers - 1,
                         .first_position = attention.spec.first_position,
                         .key = {&gain, 1e-3F, RandomView(recorder, rows, index.dim / 4 * 2)}};
  recorder.ops().StoreIndexKeys(RandomView(recorder, rows, index.dim), plan, spec);
}

// As in the models, heads have weights unless positions are pooled.
std::optional<Matrix> ChooseRandomKeys(Recorder& recorder, const AttentionCase& attention,
                                       AttentionPlan& plan, int rows) {
  const IndexShape& index = attention.shape.index;
  if (index.layers == 0) return std::nullopt;
  const Matrix chosen = RandomView(recorder, rows, attention.top_k);
  const Matrix weights = RandomView(recorder, rows, attention.index_heads);
  recorder.ops().ChooseKeys(RandomView(recorder, rows, attention.index_heads * index.dim),
                            index.pool == 1 ? std::optional(weights) : std::nullopt, plan,
                            {index.layers - 1, attention.spec.first_position}, chosen);
  recorder.Record("the choice of keys", Whole(chosen));
  return chosen;
}

}  // namespace

void RunAttention(Recorder& recorder, const AttentionCase& attention) {
  constexpr int kDrafts = 6;
  const KvShape& shape = attention.shape;
  const int group = attention.group;
  const int length = attention.stored;
  const int chunk = attention.chunk;
  AttentionSpec spec = attention.spec;
  Ops& ops = recorder.ops();
  const int each = CeilDiv(length + chunk + kDrafts + 1, shape.block_size);
  const auto cache = ops.CreateKvCache(shape, 2 * each);
  std::vector<BlockId> blocks;
  for (const int block : Shuffled(recorder, 2 * each)) {
    cache->Poison(blocks.emplace_back(BlockId{block}), 0);
  }
  const auto longer = std::span(blocks).first(each);
  const auto shorter = std::span(blocks).last(each);
  const int width = shape.kv_heads * shape.head_dim;
  const int out_width = group * shape.kv_heads * shape.value_dim();
  const auto values_in = [&](Matrix x) {
    return shape.latent > 0 ? Matrix{} : x.Cols(width, width);
  };
  const Vector sink_scores = recorder.RandomVector(group * shape.kv_heads);
  if (attention.sinks) spec.sinks = &sink_scores;
  std::deque<Vector> vectors;
  const auto add_steps = [&](int rows) {
    if (!attention.steps) return;
    const auto vector = [&](int size) {
      return &vectors.emplace_back(recorder.RandomVector(size));
    };
    const Matrix angles = RandomView(recorder, rows, 2 * (3 * shape.head_dim / 8));
    spec.query = {vector(shape.head_dim), 1e-3F, angles, vector(group * width)};
    spec.key = {vector(shape.head_dim), 1e-2F, angles, vector(width)};
    if (shape.latent == 0) spec.value.factors = vector(width);
    spec.result_factors = vector(out_width);
    spec.gate = RandomView(recorder, rows, out_width);
  };

  const int start = spec.first_position;
  add_steps(length - start);
  const Matrix prompt = RandomView(recorder, length - start, 2 * width);
  const std::array prompt_span{SequenceSpan{prompt.rows, start, longer}};
  const auto prompt_plan = cache->Plan(prompt_span);
  ops.StoreKv(prompt.Cols(0, width), values_in(prompt), *prompt_plan, spec);
  StoreRandomIndex(recorder, attention, *prompt_plan, prompt.rows);

  enum class Form { kPlain, kIntoOperand, kWithoutStoring };
  const auto attend = [&](const char* what, SequenceSpan first, SequenceSpan second,
                          Form form = Form::kPlain) {
    const int rows = first.rows + second.rows;
    const bool operand = form == Form::kIntoOperand;
    add_steps(rows);
    const Matrix qkv = RandomView(recorder, rows, (group + 2) * width);
    const Matrix q = qkv.Cols(2 * width, group * width);
    const Matrix out = operand ? recorder.RandomOperand(rows, out_width + 3).Cols(1, out_width)
                               : RandomView(recorder, rows, out_width);
    const std::array spans{first, second};
    const auto plan = cache->Plan(spans);
    if (form != Form::kWithoutStoring) StoreRandomIndex(recorder, attention, *plan, rows);
    spec.chosen = ChooseRandomKeys(recorder, attention, *plan, rows);
    form == Form::kWithoutStoring
        ? ops.AttendStored(q, *plan, spec, out)
        : ops.Attention(q, qkv.Cols(0, width), values_in(qkv), *plan, spec, out);
    operand ? recorder.RecordOperand(what, Whole(out)) : recorder.Record(what, Whole(out));
  };
  attend("attention for prompts", {chunk, length, longer}, {3, start, shorter});
  attend("attention for decoding", {1, start + 3, shorter}, {kDrafts, length + chunk, longer});
  attend("attention without storing", {1, start + 2, shorter}, {1, start + 3, shorter},
         Form::kWithoutStoring);
  if (!attention.steps) return;
  attend("attention into an operand", {1, length + chunk + kDrafts, longer},
         {2, start + 4, shorter}, Form::kIntoOperand);
}

void RunDeltaNet(Recorder& recorder, const DeltaNetShape& shape, int rows) {
  const DeltaNetSpec spec{.shape = shape,
                          .conv = recorder.RandomVector(shape.conv_width * shape.channels()),
                          .a_log = recorder.RandomVector(shape.value_heads),
                          .dt_bias = recorder.RandomVector(shape.value_heads)};
  const int total = rows + kExtraSpanRows;
  const DeltaNetInput input{RandomView(recorder, total, shape.channels()),
                            RandomView(recorder, total, shape.value_heads),
                            RandomView(recorder, total, shape.value_heads)};
  RunSpans(recorder, "Gated DeltaNet", shape.StateFloats(), shape.value_heads * shape.value_dim,
           rows, [&](auto spans, Matrix states, auto out) {
             recorder.ops().DeltaNet(input, spans, spec, states, out);
           });
}

void RunCausalConv(Recorder& recorder, const CausalConvShape& shape, int rows) {
  CausalConvSpec spec{.shape = shape, .taps = recorder.RandomVector(shape.width * shape.channels)};
  const Matrix x = RandomView(recorder, rows + kExtraSpanRows, shape.channels);
  const auto run = [&](const char* name) {
    RunSpans(recorder, name, shape.StateFloats(), shape.channels, rows,
             [&](auto spans, Matrix states, auto out) {
               recorder.ops().CausalConv(x, spans, spec, states, out);
             });
  };
  run("a causal convolution");
  spec.bias = recorder.RandomVector(shape.channels);
  spec.silu = true;
  run("a causal convolution with a bias and SiLU");
}

void RunScan(Recorder& recorder, const ScanShape& shape, int rows) {
  const ScanSpec spec{.shape = shape,
                      .a_log = recorder.RandomVector(shape.heads),
                      .dt_bias = recorder.RandomVector(shape.heads),
                      .skip = recorder.RandomVector(shape.heads),
                      .limits = {.least = 0.4F, .most = 1.1F}};
  const int total = rows + kExtraSpanRows;
  const ScanInput input{RandomView(recorder, total, shape.heads * shape.head_dim),
                        RandomView(recorder, total, shape.groups * shape.state_size),
                        RandomView(recorder, total, shape.groups * shape.state_size),
                        RandomView(recorder, total, shape.heads)};
  RunSpans(recorder, "a selective scan", shape.StateFloats(), input.x.cols, rows,
           [&](auto spans, Matrix states, auto out) {
             recorder.ops().SelectiveScan(input, spans, spec, states, out);
           });
}

void RunSampling(Recorder& recorder, int rows, int tokens) {
  std::vector<SampleSpec> specs;
  std::vector<float> values = recorder.RandomValues(rows * tokens);
  for (int row = 0; row < rows; ++row) {
    specs.push_back(RandomSpec(recorder, row, tokens));
    // Chance may leave top-p without any effect on a few rows, so some always show its weights.
    if (row % 6 == 1) {
      specs.back() = {.temperature = 1.25F,
                      .top_k = row % 12 == 1 ? 0 : 50,
                      .top_p = 0.8F,
                      .seed = specs.back().seed,
                      .position = row,
                      .top_logprobs = 2,
                      .logprobs_mode = LogprobsMode::kProcessedLogprobs};
    }
    // Every third row is so coarse that many tie.
    for (float& z : std::span(values).subspan(row * tokens, tokens)) {
      z = row % 3 == 0 ? std::round(4 * z) : 6 * z * z * z;
    }
  }
  const Matrix logits = RandomView(recorder, rows, tokens);
  recorder.ops().Upload(values, logits);
  std::vector<Sample> samples(rows);
  recorder.ops().SampleRows(logits, specs, samples);
  recorder.Record("sampling", samples);
}

}  // namespace lockstep::self_check
