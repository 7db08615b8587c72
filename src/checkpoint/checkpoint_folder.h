#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "checkpoint/checkpoint.h"

namespace lockstep {

// A folder as transformers saves it: config.json, tokenizer.json and the files beside it, and
// weights in safetensors files or torch's .bin.
class CheckpointFolder final : public Checkpoint {
 public:
  explicit CheckpointFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path path() const override { return folder_; }

  Config ReadConfig() const override;
  std::optional<Config> ReadGenerationConfig() const override;

  bool HasTokenizer() const override;
  LoadedTokenizer ReadTokenizer() const override;
  std::unique_ptr<const Tokenizer> ReadVocabulary() const override;
  // Reads tekken.json, whichever other tokenizer the folder has.
  LoadedTokenizer ReadTekken() const;

  QuantizationConfig ReadQuantization(const Config& config) const override;
  std::unique_ptr<TensorSource> OpenTensors(QuantizationConfig quantization) const override;

  void RefuseAdapter() const override;
  std::set<std::filesystem::path> DecisiveFiles(bool with_weights) const override;

 private:
  std::filesystem::path folder_;
};

}  // namespace lockstep
