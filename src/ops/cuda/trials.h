#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ops/trial.h"

// Work of any shape and format, for the paths that only a GPU has. The self-check takes the shapes
// of a model, and the tests many more.
namespace lockstep::cuda {

// How a weight is stored. An encoding's pointers mean nothing.
struct Storage {
  DType dtype = DType::kBFloat16;
  Quantization quantization = Quantization::kNone;
  std::optional<Encoding> encoding;
};

std::unique_ptr<Weight> RandomWeight(Trial& trial, const Storage& storage, int outputs, int inputs);

// Norms of runs of `size`, rotary angles, and every kind of copy.
void TryRows(Trial& trial, int rows, int size);

// A product for each count of rows, and an embedding.
void TryProducts(Trial& trial, const Storage& storage, int outputs, int inputs,
                 std::span<const int> rows);

struct MixtureTrial {
  std::span<const Storage> storages;  // Which the matrices take in turn.
  int experts = 5;
  int top_k = 2;
  int hidden = 40;
  int width = 24;
  int width_step = 0;  // Each expert is so much wider than the last.
  bool shared = true;
  bool normalize = true;
  bool clamped = false;
};
void TryMixture(Trial& trial, const MixtureTrial& mixture, std::span<const int> rows);

// Two sequences in scattered blocks, among slots of NaN: a prompt of `length` tokens that is
// stored, then a chunk of it beside a short prompt, then decoding and drafts. `spec.sinks` is made
// here.
void TryAttention(Trial& trial, const KvShape& shape, int group, int length, AttentionSpec spec,
                  bool sinks);

// Prompts of up to `rows` with snapshots, then drafts, then their replay.
void TryDeltaNet(Trial& trial, const StateShape& shape, int rows);

// Each option, in many combinations.
void TrySampling(Trial& trial, int rows, int tokens);

}  // namespace lockstep::cuda
