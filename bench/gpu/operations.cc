// Each kind of operation by itself, in the shapes of Qwen3-8B and Qwen3.6-35B-A3B.

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "checkpoint/digest.h"
#include "checkpoint/random_matrix.h"
#include "commands.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/self_check/recorder.h"

namespace lockstep::bench {
namespace {

// The rows of a step.
struct Load {
  const char* name;
  int streams;
  int stream_rows;
  int context;  // Tokens before them.

  int rows() const { return streams * stream_rows; }
};

struct Sizes {
  std::array<Load, 4> loads;
  int hidden;
  int intermediate;
  int vocabulary;
  int heads;
  KvShape cache;
  int experts;
  int top_k;
  int expert_hidden;
  int expert_width;
  DeltaNetShape state;
};

constexpr Sizes kFullSizes{.loads = {{{"decode", 1, 1, 8192},
                                      {"verify", 1, 6, 8192},
                                      {"batch", 64, 1, 1024},
                                      {"prefill", 1, 4096, 0}}},
                           .hidden = 4096,
                           .intermediate = 12288,
                           .vocabulary = 151936,
                           .heads = 32,
                           .cache = {.kv_heads = 8, .head_dim = 128},
                           .experts = 256,
                           .top_k = 8,
                           .expert_hidden = 2048,
                           .expert_width = 512,
                           .state = {16, 32, 128, 128, 4}};

constexpr Sizes kTinySizes{.loads = {{{"decode", 1, 1, 130},
                                      {"verify", 1, 6, 130},
                                      {"batch", 9, 1, 20},
                                      {"prefill", 1, 40, 0}}},
                           .hidden = 64,
                           .intermediate = 160,
                           .vocabulary = 300,
                           .heads = 2,
                           .cache = {.kv_heads = 1, .head_dim = 16},
                           .experts = 4,
                           .top_k = 2,
                           .expert_hidden = 64,
                           .expert_width = 32,
                           .state = {1, 2, 16, 16, 4}};

constexpr Encoding kAwq{CodeType::kInt4, ScaleType::kFloat16, 128, 1, true};
constexpr std::array<std::pair<const char*, std::optional<Encoding>>, 5> kFormats{
    {{"bfloat16", std::nullopt},
     {"fp8", Encoding{CodeType::kE4M3, ScaleType::kFloat32, 128, 128}},
     {"int8", Encoding{CodeType::kInt8, ScaleType::kFloat16, 128}},
     {"int4", kAwq},
     {"mxfp4", kMxfp4}}};

// Random numbers on the device, which live as long as this object.
struct Inputs {
  explicit Inputs(Ops& ops) : recorder(ops) {}

  // A tall matrix repeats its first rows, since drawing it whole would take longer than timing it.
  Matrix Random(int rows, int cols) {
    const Matrix drawn = recorder.Random(std::min(rows, 67), cols);
    if (drawn.rows == rows) return drawn;
    std::vector<int> sources(rows);
    for (int row = 0; row < rows; ++row) sources[row] = row % drawn.rows;
    buffers.push_back(recorder.ops().Allocate(std::size_t{1} * rows * cols));
    const Matrix all{buffers.back().get(), rows, cols, cols};
    recorder.ops().GatherRows(drawn, sources, all);
    return all;
  }

  // The same in the type that a step would give to a product.
  Matrix Operand(int rows, int cols) {
    Ops& ops = recorder.ops();
    const Matrix wide = Random(rows, cols);
    buffers.push_back(ops.Allocate(std::size_t{1} * rows * cols));
    const Matrix operand{buffers.back().get(), rows, cols, cols, ops.operand_type()};
    ops.Copy(wide, operand);
    return operand;
  }

  self_check::Recorder recorder;
  std::vector<Buffer> buffers;
};

// Each case makes its own inputs, so its digest does not depend on which others run.
class OperationTimer {
 public:
  OperationTimer(Scale scale, std::optional<Arithmetic> arithmetic,
                 std::span<const std::string> patterns)
      : scale_(scale),
        sizes_(scale == Scale::kTiny ? kTinySizes : kFullSizes),
        patterns_(patterns),
        ops_(cuda::CreateCudaOps({.arithmetic = arithmetic, .threads = UsableCores()})) {}

  void TimeAll() {
    for (const auto& [format, encoding] : kFormats) {
      Products(fmt::format("product/{}/up", format), encoding, sizes_.hidden, sizes_.intermediate);
      Products(fmt::format("product/{}/down", format), encoding, sizes_.intermediate,
               sizes_.hidden);
    }
    ForLoads("attention", [&](const Load& load) { return Attention(load); });
    std::optional<Experts> experts;
    ForLoads("experts/int4", [&](const Load& load) {
      if (!experts) experts = RandomExperts();
      return Mixture(*experts, load);
    });
    ForLoads("delta_net", [&](const Load& load) { return DeltaNet(load); });
    ForLoads("rms_norm", [&](const Load& load) { return RmsNorm(load); });
    ForLoads("sampling/greedy", [&](const Load& load) { return Sampling({}, load); });
    ForLoads("sampling/top_p", [&](const Load& load) {
      return Sampling({.temperature = 0.6F, .top_k = 20, .top_p = 0.95F}, load);
    });
    if (timed_ == 0) {
      throw Error("No operation has such a name. They are like product/int4/up/decode.");
    }
  }

 private:
  void ForLoads(const std::string& operation, const std::function<Measurement(const Load&)>& time) {
    for (const Load& load : sizes_.loads) {
      const std::string name = operation + "/" + load.name;
      const auto fits = [&](const std::string& pattern) {
        return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
      };
      if (std::ranges::none_of(patterns_, fits)) continue;
      Measurement measurement = time(load);
      measurement.name = name;
      Print(measurement);
      ++timed_;
    }
  }

  // Adds the digest of `out` after one call, and the timing of many.
  Measurement Time(Measurement measurement, Matrix out, const std::function<void(int)>& call) {
    call(0);
    std::vector<float> values(std::size_t{1} * out.rows * out.cols);
    ops_->Download(out, values);
    measurement.digest = Digest().Add(std::as_bytes(std::span(values))).value();
    measurement.timing = TimeCalls(scale_, call, [&] { ops_->Finish(); });
    return measurement;
  }

  std::unique_ptr<Weight> RandomWeight(int seed, const std::optional<Encoding>& encoding,
                                       int inputs, int outputs) {
    std::unique_ptr<Weight> weight;
    RandomMatrix(std::to_string(seed), {nullptr, DType::kBFloat16, outputs, inputs, encoding})
        .read([&](const HostMatrix& matrix) {
          weight = ops_->CreateWeight(matrix, Quantization::kNone);
        });
    return weight;
  }

  void Products(const std::string& operation, const std::optional<Encoding>& encoding, int inputs,
                int outputs) {
    std::vector<std::unique_ptr<Weight>> weights;
    ForLoads(operation, [&](const Load& load) {
      if (weights.empty()) weights.push_back(RandomWeight(0, encoding, inputs, outputs));
      const auto bytes = static_cast<double>(weights[0]->bytes());
      while (Count(weights) < CopiesBeyondCache(scale_, bytes)) {
        weights.push_back(RandomWeight(Count(weights), encoding, inputs, outputs));
      }
      Inputs in(*ops_);
      const Matrix x = in.Operand(load.rows(), inputs);
      const Matrix out = in.Random(load.rows(), outputs);
      return Time({.shape = {{"rows", x.rows}, {"inputs", inputs}, {"outputs", outputs}},
                   .bytes = bytes,
                   .flops = 2.0 * x.rows * inputs * outputs},
                  out, [&](int call) {
                    const Weight* const weight = weights[call % weights.size()].get();
                    ops_->Linear(x, std::array{Projection{.weight = weight, .out = out}});
                  });
    });
  }

  Measurement Attention(const Load& load) {
    KvShape shape = sizes_.cache;
    const int width = shape.kv_heads * shape.head_dim;
    const int length = load.context + load.stream_rows;
    const double bytes = 2.0 * SizeOf(shape.dtype) * width * length * load.streams;
    shape.layers = CopiesBeyondCache(scale_, bytes);
    const int each = CeilDiv(length, shape.block_size);
    const auto cache = ops_->CreateKvCache(shape, each * load.streams);
    std::vector<BlockId> blocks(each * load.streams);
    for (int i = 0; i < Count(blocks); ++i) blocks[i] = BlockId{i};

    Inputs in(*ops_);
    const Matrix past = in.Random(length, 2 * width);
    std::vector<SequenceSpan> sequences;
    for (int stream = 0; stream < load.streams; ++stream) {
      const auto table = std::span(blocks).subspan(stream * each, each);
      sequences.push_back({load.stream_rows, load.context, table});
      for (int layer = 0; layer < shape.layers; ++layer) {
        ops_->StoreKv(past.Cols(0, width), past.Cols(width, width),
                      *cache->Plan(std::array{SequenceSpan{length, 0, table}}), {.layer = layer});
      }
    }
    const Matrix q = in.Random(load.rows(), sizes_.heads * shape.head_dim);
    const Matrix k = in.Random(load.rows(), width);
    const Matrix v = in.Random(load.rows(), width);
    const Matrix out = in.Operand(q.rows, q.cols);
    const auto plan = cache->Plan(sequences);
    const double mean_keys = load.context + (load.stream_rows + 1) / 2.0;
    return Time(
        {.shape = {{"streams", load.streams},
                   {"rows", load.stream_rows},
                   {"context", load.context},
                   {"heads", sizes_.heads},
                   {"kv_heads", shape.kv_heads},
                   {"head_dim", shape.head_dim},
                   {"copies", shape.layers}},
         .bytes = bytes,
         .flops = 4 * mean_keys * q.rows * q.cols},
        out, [&](int call) { ops_->Attention(q, k, v, *plan, {call % shape.layers, 0.1F}, out); });
  }

  Experts RandomExperts() {
    Experts experts;
    const int hidden = sizes_.expert_hidden;
    const int width = sizes_.expert_width;
    for (int i = 0; i < sizes_.experts; ++i) {
      experts.routed.push_back({{RandomWeight(3 * i, kAwq, hidden, width)},
                                {RandomWeight(3 * i + 1, kAwq, hidden, width)},
                                {RandomWeight(3 * i + 2, kAwq, width, hidden)}});
    }
    return experts;
  }

  Measurement Mixture(const Experts& experts, const Load& load) {
    const int rows = load.rows();
    // So many experts are read on average, when each row chooses at random.
    const double read =
        sizes_.experts * (1 - std::pow(1 - 1.0 * sizes_.top_k / sizes_.experts, rows));
    const double bytes = read * 3 * static_cast<double>(experts.routed[0].up.weight->bytes());
    const int routings = CopiesBeyondCache(scale_, bytes);
    Inputs in(*ops_);
    const Matrix logits = in.recorder.Random(routings * rows, sizes_.experts);
    const Matrix x = in.Operand(rows, sizes_.expert_hidden);
    const Matrix out = in.Random(rows, x.cols);
    const Routing routing{in.Random(rows, sizes_.top_k), in.Random(rows, sizes_.top_k)};
    return Time({.shape = {{"rows", rows}, {"experts", sizes_.experts}, {"top_k", sizes_.top_k}},
                 .bytes = bytes,
                 .flops = 6.0 * rows * sizes_.top_k * x.cols * sizes_.expert_width},
                out, [&](int call) {
                  ops_->Route(logits.Rows(call % routings * rows, rows), {sizes_.top_k}, routing);
                  ops_->AddExperts(x, routing, experts, out);
                });
  }

  Measurement DeltaNet(const Load& load) {
    const DeltaNetShape& shape = sizes_.state;
    ops_->PrepareDeltaNet(shape);
    const int floats = shape.StateFloats();
    const double bytes = 8.0 * load.streams * floats;
    const int layers = CopiesBeyondCache(scale_, bytes / 2);
    const std::ptrdiff_t slot_floats = std::ptrdiff_t{layers} * floats;
    const Buffer pool = ops_->Allocate(load.streams * slot_floats);
    const auto states = [&](std::ptrdiff_t layer) {
      return Matrix{pool.get() + layer * floats, load.streams, floats, slot_floats};
    };
    Inputs in(*ops_);
    const DeltaNetSpec spec{.shape = shape,
                            .conv = in.recorder.RandomVector(shape.conv_width * shape.channels()),
                            .a_log = in.recorder.RandomVector(shape.value_heads),
                            .dt_bias = in.recorder.RandomVector(shape.value_heads)};
    const DeltaNetInput input{in.Random(load.rows(), shape.channels()),
                              in.Random(load.rows(), shape.value_heads),
                              in.Random(load.rows(), shape.value_heads)};
    const Matrix out = in.Random(load.rows(), shape.value_heads * shape.value_dim);
    std::vector<StateSpan> sequences(load.streams);
    for (int i = 0; i < load.streams; ++i) {
      sequences[i] = {.first_row = i * load.stream_rows, .rows = 1, .slot = i};
    }
    for (int layer = 0; layer < layers; ++layer) {
      ops_->DeltaNet(input, sequences, spec, states(layer), std::nullopt);
    }
    for (StateSpan& sequence : sequences) {
      sequence.rows = load.stream_rows;
      sequence.from = sequence.slot;
    }
    return Time(
        {.shape = {{"streams", load.streams}, {"rows", load.stream_rows}}, .bytes = bytes}, out,
        [&](int call) { ops_->DeltaNet(input, sequences, spec, states(call % layers), out); });
  }

  Measurement RmsNorm(const Load& load) {
    Inputs in(*ops_);
    const Vector gain = in.recorder.RandomVector(sizes_.hidden);
    const Matrix x = in.Random(load.rows(), gain.size);
    const Matrix out = in.Operand(x.rows, x.cols);
    return Time({.shape = {{"rows", x.rows}}, .bytes = (4.0 + SizeOf(out.dtype)) * x.rows * x.cols},
                out, [&](int) { ops_->RmsNorm(x, gain, 1e-6F, out); });
  }

  // Sampling may overwrite its logits and waits for its result, so the time includes a copy and a
  // round trip. A prompt samples only its last row.
  Measurement Sampling(const SampleSpec& spec, const Load& load) {
    const int rows = load.context == 0 ? 1 : load.rows();
    Inputs in(*ops_);
    const Matrix logits = in.Random(rows, sizes_.vocabulary);
    const Matrix copy = in.Random(rows, logits.cols);
    const std::vector specs(rows, spec);
    std::vector<Sample> samples(rows);
    const auto sample = [&] {
      ops_->Copy(logits, copy);
      ops_->SampleRows(copy, specs, samples);
    };
    const Timing timing = TimeCalls(scale_, [&](int) { sample(); }, [] {});
    Digest digest;
    for (const Sample& each : samples) digest.Add(ToIndex(each.token));
    return {.shape = {{"rows", rows}},
            .bytes = 4.0 * rows * logits.cols,
            .timing = {.device = timing.host},
            .digest = digest.value()};
  }

  Scale scale_;
  Sizes sizes_;
  std::span<const std::string> patterns_;
  // Its self-check compares the kernels of each format, cache and state with their recipes.
  std::unique_ptr<Ops> ops_;
  int timed_ = 0;
};

}  // namespace

void TimeOperations(Scale scale, std::optional<Arithmetic> arithmetic,
                    std::span<const std::string> patterns) {
  OperationTimer(scale, arithmetic, patterns).TimeAll();
}

}  // namespace lockstep::bench
