#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "draft/neural/drafter_source.h"
#include "models/blueprint.h"
#include "models/claims.h"
#include "models/layer.h"

// What drafters of several kinds are made of. The functions throw ConfigError.
namespace lockstep {

// These are far above what any published drafter has.
inline constexpr int kMaxTaps = 64;
inline constexpr int kMaxRank = 4096;  // Of a transition head.
inline constexpr double kMaxHeadFactor = 1e6;

// Drafts need not be exact, so a trained head's layers take 8 bits at most, and its output matrix
// 4. Under --dtype float32, which is for comparison with references, both follow --quantization.
WeightLoader& LayerLoader(const DrafterSource& source);
WeightLoader& OutputLoader(const DrafterSource& source);

// Loads an output matrix in bands: in 8 bits for the most frequent tokens, and in 4 for the others.
OutputMatrix LoadNarrowOutput(const DrafterSource& source, TensorSource& tensors,
                              const std::string& module, int tokens, int hidden);

// Returns the target's output matrix, or such a copy of it if that is much smaller.
OutputMatrix BorrowHead(const DrafterSource& source);

// Accounts for the tensors in the target's checkpoint that its MTP head does not need.
void SkipAllButMtp(const Blueprint& blueprint, WeightLoader& loader);

// Counts the bytes of the weights that `load` asks for, undivided, so that all ranks decide alike.
std::int64_t BytesOf(const DrafterSource& source, Quantization quantization,
                     const std::function<void(WeightLoader&)>& load);

// Whether the name of any of the config's architectures contains `part`.
bool HasArchitecture(const Config& config, std::string_view part);

// Reads a positive factor.
std::optional<float> ReadFactor(const Config& config, std::string_view key);

// Reads the window of a head's sliding layers.
int ReadHeadWindow(const Config& config);

// Refuses a number of tokens that differs from the target's by more than padding would.
void CheckVocabulary(const DrafterSource& source, const Config& config, int vocab_size);

// Reads a trained head's layers, which are Llama's or Qwen3's. `attention` is the module of its
// first attention: a bias or norm that is stored there counts, whatever the config says.
Blueprint ReadHeadLayers(const DrafterSource& source, const std::string& attention, bool qk_norm);

// Refuses a head that was not trained on a residual stream as wide as the target's.
void CheckTargetWidth(const DrafterSource& source, std::string_view key);

// Reads the layer ids under `key` plus `offset`, which must be boundaries before the target's final
// norm.
std::vector<int> ReadBoundaries(const DrafterSource& source, const Config& config,
                                std::string_view key, int offset);

// Reads the boundaries under the first of the keys that vLLM knows for them, if there is any.
std::vector<int> ReadStatedBoundaries(const DrafterSource& source);

// These load the embedding and the output matrix of a head, or borrow the target's if it needs none
// of its own.
TokenMatrix LoadOrBorrowEmbedding(const DrafterSource& source, const Blueprint& blueprint);
DraftHead LoadOrBorrowHead(const DrafterSource& source, const Blueprint& blueprint);

// As Embed, but a token from the padding of a larger vocabulary gets the first row.
void EmbedAnyToken(Ops& ops, const SplitLinear& table, std::span<const TokenId> tokens,
                   Scratch scratch, Matrix out);

std::vector<float> DownloadRows(Ops& ops, Matrix x);

}  // namespace lockstep
