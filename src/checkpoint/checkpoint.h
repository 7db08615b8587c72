#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>

#include "checkpoint/config.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/tensor_source.h"
#include "text/tokenizer_config.h"

namespace lockstep {

class Tokenizer;

// A checkpoint's tokenizer, with its special tokens and chat templates.
struct LoadedTokenizer {
  std::unique_ptr<const Tokenizer> tokenizer;
  TokenizerConfig config;
  // A hash of every byte that decided those two, wherever it is stored. The fingerprint covers it.
  std::uint64_t digest = 0;
};

// A stored model, whatever its container. An implementation translates its own layout into
// transformers' terms: the keys of config.json, and its names of tensors. No code above this
// interface reads a model's files. OpenCheckpoint chooses the subclass for ResolveModel's path.
//
// A method reads only the part that it returns, since a checkpoint may lack the others: one that
// --tokenizer names has no weights. Each throws a ConfigError that says what is missing or damaged.
class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  // Names the checkpoint in messages. A worker process passes it to OpenCheckpoint.
  virtual std::filesystem::path path() const = 0;

  virtual Config ReadConfig() const = 0;
  // The settings of generation_config.json, if the checkpoint has any.
  virtual std::optional<Config> ReadGenerationConfig() const = 0;

  virtual bool HasTokenizer() const = 0;
  virtual LoadedTokenizer ReadTokenizer() const = 0;
  // A tokenizer that is good only for looking its tokens up, as for a drafter, which never reads
  // text. A container may skip the settings here, so that an unsupported one is no obstacle.
  virtual std::unique_ptr<const Tokenizer> ReadVocabulary() const;

  // How the weights are quantised. `config` is the language model's, with --hf-overrides applied.
  virtual QuantizationConfig ReadQuantization(const Config& config) const;
  // Every call gives a source in which no tensor is claimed yet. The checkpoint must outlive it.
  virtual std::unique_ptr<TensorSource> OpenTensors(QuantizationConfig quantization) const = 0;

  // Throws if an adapter is stored beside the weights, which leaves open which model is meant.
  virtual void RefuseAdapter() const {}

  // The files that decide what the model computes: its configs, and its weights if `with_weights`.
  // Ranks compare them with other hosts' and across restarts. Missing files are left out and are no
  // error here, because loading explains them better.
  virtual std::set<std::filesystem::path> DecisiveFiles(bool with_weights) const = 0;
};

// The checkpoint at `path`, in whichever container that is. Reads none of its parts yet.
std::unique_ptr<const Checkpoint> OpenCheckpoint(const std::filesystem::path& path);

}  // namespace lockstep
