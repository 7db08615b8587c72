#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ops/self_check/recorder.h"

// The cases by which a back end is compared with the scalar recipes. Each runs operations on random
// inputs and records their results. The CPU's self-check takes small shapes, a GPU's those of the
// model, and the tests many more.
namespace lockstep::self_check {

// How a weight is stored. The pointers of an encoding are ignored.
struct Storage {
  DType dtype = DType::kBFloat16;
  Quantization quantization = Quantization::kNone;
  std::optional<Encoding> encoding;
};

std::unique_ptr<Weight> RandomWeight(Recorder& recorder, const Storage& storage, int outputs,
                                     int inputs);

// Runs every operation that treats each row by itself, on three heads of `size`.
void RunRows(Recorder& recorder, int rows, int size);

// Runs a matrix product for each count of `rows`, and an embedding.
void RunProducts(Recorder& recorder, const Storage& storage, int outputs, int inputs,
                 std::span<const int> rows);

// Runs Ops::LinearHeads for each count of `tokens`.
void RunHeadProducts(Recorder& recorder, const Storage& storage, std::span<const int> tokens);

// Runs the row operations that write operands, and those that copy them.
void RunOperandRows(Recorder& recorder, int rows, int cols);

// For each count of `rows`, runs a product and a gated unit that read an operand where it lies.
// NaNs follow each of its rows.
void RunOperandProducts(Recorder& recorder, const Storage& storage, int outputs, int inputs,
                        std::span<const int> rows);

struct MixtureCase {
  std::span<const Storage> storages;  // The matrices take these in turn.
  int experts = 5;
  int top_k = 2;
  int hidden = 40;
  int width = 24;
  int width_step = 0;  // Each expert is so much wider than the last.
  bool shared = true;
  bool normalize = true;
  bool clamped = false;
  bool operand = false;  // Whether the input is one.
  // If positive, the router takes sigmoids with a bias and scales, and keeps the better half of so
  // many groups. The shared expert then has no logit.
  int sigmoid_groups = 0;
  bool gated = true;  // If false, the activation is a squared ReLU.
};
void RunMixture(Recorder& recorder, const MixtureCase& mixture, std::span<const int> rows);

// Runs two sequences in scattered blocks, among slots of NaN. It stores a prompt, attends to its
// next chunk beside a short prompt, and then decodes one sequence while the other verifies drafts.
// At last it attends without storing.
struct AttentionCase {
  KvShape shape;
  int group = 1;   // Query heads for each KV head.
  int stored = 0;  // The tokens of the prompt that are only stored.
  AttentionSpec spec;
  bool sinks = false;  // Whether to make `spec.sinks`.
  int chunk = 35;
  // Whether to make the norms, rotation, factors and gate of `spec`, and to write an operand too.
  bool steps = false;
  // These two are for a shape with an index, whose last indexer then chooses the keys.
  int top_k = 0;
  int index_heads = 0;
};
void RunAttention(Recorder& recorder, const AttentionCase& attention);

// These run prompts of up to `rows` with snapshots, then drafts, and then their replay.
void RunDeltaNet(Recorder& recorder, const DeltaNetShape& shape, int rows);
void RunCausalConv(Recorder& recorder, const CausalConvShape& shape, int rows);
void RunScan(Recorder& recorder, const ScanShape& shape, int rows);

// Samples with random combinations of all options.
void RunSampling(Recorder& recorder, int rows, int tokens);

}  // namespace lockstep::self_check
