#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "checkpoint/checkpoint_folder.h"

namespace lockstep {

inline constexpr const char* kParamsFile = "params.json";
inline constexpr const char* kConsolidatedFile = "consolidated.safetensors";
inline constexpr const char* kConsolidatedIndex = "consolidated.safetensors.index.json";

// Whether the config.json in `folder` names one of Mistral's families, so that the repository may
// hold Mistral's own files too.
bool MayHaveMistralsFiles(const std::filesystem::path& folder);

// Returns the checkpoint whose tokenizer serves that at `path`. Mistral's repositories hold two,
// and older ones have a wrong pattern in tokenizer.json. A fine-tune may have changed that file and
// kept a stale tekken.json, so this one counts only beside a params.json.
std::filesystem::path PreferMistralsTokenizer(const std::filesystem::path& path);

// A folder in Mistral's own layout: params.json, consolidated*.safetensors and tekken.json. The
// same folder often holds transformers' layout too, so the path of its params.json stands for it.
class MistralCheckpoint final : public Checkpoint {
 public:
  explicit MistralCheckpoint(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path path() const override { return folder_.path() / kParamsFile; }

  Config ReadConfig() const override;
  std::optional<Config> ReadGenerationConfig() const override {
    return folder_.ReadGenerationConfig();
  }

  bool HasTokenizer() const override { return folder_.HasTokenizer(); }
  // Models from before tekken.json have their tokenizer in transformers' files too.
  LoadedTokenizer ReadTokenizer() const override;

  std::unique_ptr<TensorSource> OpenTensors(QuantizationConfig quantization) const override;

  void RefuseAdapter() const override { folder_.RefuseAdapter(); }
  std::set<std::filesystem::path> DecisiveFiles(bool with_weights) const override;

 private:
  CheckpointFolder folder_;
};

}  // namespace lockstep
