#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/ids.h"

// Some DFlash heads keep the embedding of their mask token in a file beside the weights.
namespace lockstep {

inline constexpr const char* kMaskEmbeddingFile = "mask_embedding.pt";

// Whether the config.json in `folder` is that of a head which could have the file.
bool MayHaveMaskEmbedding(const std::filesystem::path& folder);

// Returns nothing if `folder` lacks the file. Throws ConfigError if that is damaged, or is for
// another token or width.
std::optional<std::vector<float>> ReadMaskEmbedding(const std::filesystem::path& folder,
                                                    TokenId mask, int width);

}  // namespace lockstep
