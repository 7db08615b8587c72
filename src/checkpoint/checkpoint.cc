#include "checkpoint/checkpoint.h"

#include "checkpoint/checkpoint_folder.h"
#include "checkpoint/mistral/mistral_checkpoint.h"
#include "text/tokenizer.h"

namespace lockstep {

std::unique_ptr<const Tokenizer> Checkpoint::ReadVocabulary() const {
  return ReadTokenizer().tokenizer;
}

QuantizationConfig Checkpoint::ReadQuantization(const Config& config) const {
  return QuantizationConfig::Read(config);
}

std::unique_ptr<const Checkpoint> OpenCheckpoint(const std::filesystem::path& path) {
  if (path.filename() == kParamsFile)
    return std::make_unique<MistralCheckpoint>(path.parent_path());
  return std::make_unique<CheckpointFolder>(path);
}

}  // namespace lockstep
