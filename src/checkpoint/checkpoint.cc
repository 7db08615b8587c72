#include "checkpoint/checkpoint.h"

#include "checkpoint/checkpoint_folder.h"
#include "text/tokenizer.h"

namespace lockstep {

std::unique_ptr<const Tokenizer> Checkpoint::ReadVocabulary() const {
  return ReadTokenizer().tokenizer;
}

QuantizationConfig Checkpoint::ReadQuantization(const Config& config) const {
  return QuantizationConfig::Read(config);
}

std::unique_ptr<const Checkpoint> OpenCheckpoint(const std::filesystem::path& path) {
  return std::make_unique<CheckpointFolder>(path);
}

}  // namespace lockstep
