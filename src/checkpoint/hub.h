#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

namespace lockstep {

// Which files to read of a model that may come in two layouts.
enum class ModelLayout {
  kAuto,          // Transformers', unless there is only a params.json.
  kTransformers,  // config.json and model*.safetensors.
  kMistral,       // params.json and consolidated*.safetensors.
};

// Each overrides what the environment says: HF_HOME, HF_HUB_CACHE, HF_TOKEN. HF_ENDPOINT and
// HF_HUB_OFFLINE are honoured too.
struct HubOptions {
  std::string revision = "main";
  std::optional<std::filesystem::path> cache;
  std::optional<std::string> token;
  ModelLayout layout = ModelLayout::kAuto;
};

enum class HubFiles {
  kMetadata,  // Configs, tokenizer and templates.
  kAll,       // Those and the weights: safetensors, or else pytorch_model.bin.
};

// Hears the size of all of a model's weights, just before any of them is downloaded.
using WeightsObserver = std::function<void(std::int64_t bytes)>;

// The folder that holds `model`: itself if it is one, else its snapshot in the Hugging Face cache,
// after downloading whatever of `files` is missing there. For Mistral's layout, the result is
// the params.json in that folder. Throws ConfigError.
std::filesystem::path ResolveModel(const std::string& model, HubFiles files,
                                   const HubOptions& options,
                                   const WeightsObserver& before_weights = {});

// The snapshot of the hub model `repo`, if the cache has all that it needs. The hub is not asked.
// Throws ConfigError.
std::optional<std::filesystem::path> FindInCache(const std::string& repo,
                                                 const HubOptions& options);

bool IsHubOffline();

// Bounds a download that nobody asked for.
struct DownloadLimits {
  std::int64_t max_bytes = 0;        // Of the weights.
  std::int64_t keep_free_bytes = 0;  // On the cache's disk, once they are there.
};

// Brings the hub model `repo` into the cache, without reporting its progress. Each request gets one
// attempt, and `stop` ends it within a second. A later call resumes. Throws ConfigError.
void DownloadQuietly(const std::string& repo, const HubOptions& options,
                     const DownloadLimits& limits, std::stop_token stop);

}  // namespace lockstep
