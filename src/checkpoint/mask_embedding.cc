#include "checkpoint/mask_embedding.h"

#include <system_error>

#include "base/error.h"
#include "checkpoint/config.h"
#include "checkpoint/mapped_file.h"
#include "checkpoint/tensor_table.h"
#include "checkpoint/torch/torch_file.h"

namespace lockstep {

bool MayHaveMaskEmbedding(const std::filesystem::path& folder) {
  try {
    const Config config = Config::Read(folder / "config.json");
    return config.Has("dflash_config") ||
           (config.Has("mask_token_id") &&
            (config.Has("target_layer_ids") || config.Has("speculators_model_type")));
  } catch (const ConfigError&) {
    return false;  // Loading the model will report it.
  }
}

std::optional<std::vector<float>> ReadMaskEmbedding(const std::filesystem::path& folder,
                                                    TokenId mask, int width) {
  const std::filesystem::path path = folder / kMaskEmbeddingFile;
  // A dangling link counts as present, so that a damaged cache gives an error.
  if (std::error_code absent; !exists(symlink_status(path, absent))) return std::nullopt;

  const MappedFile file(path);
  const LabelledTensor stored = ReadLabelledTensor(file, "embedding", "mask_token_id");
  if (stored.label && *stored.label != ToIndex(mask)) {
    throw ConfigError("{} is for token {}, but config.json has the mask_token_id {}. {}",
                      path.string(), *stored.label, ToIndex(mask), kMismatchRemedy);
  }
  std::vector<float> values = Tensor(stored.tensor, file).Floats()();
  if (Count(values) != width) {
    throw ConfigError("{} holds {} numbers, but the head is {} wide. {}", path.string(),
                      values.size(), width, kMismatchRemedy);
  }
  return values;
}

}  // namespace lockstep
