#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace lockstep {

// Each overrides what the environment says: HF_HOME, HF_HUB_CACHE, HF_TOKEN. HF_ENDPOINT and
// HF_HUB_OFFLINE are honoured too.
struct HubOptions {
  std::string revision = "main";
  std::optional<std::filesystem::path> cache;
  std::optional<std::string> token;
};

enum class HubFiles {
  kMetadata,  // Configs, tokenizer and templates.
  kAll,       // Those and the weights: safetensors, or else pytorch_model.bin.
};

// The folder that holds `model`: itself if it is one, else its snapshot in the Hugging Face cache,
// after downloading whatever of `files` is missing there. Throws ConfigError.
std::filesystem::path ResolveModel(const std::string& model, HubFiles files,
                                   const HubOptions& options);

}  // namespace lockstep
