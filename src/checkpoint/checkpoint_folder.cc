#include "checkpoint/checkpoint_folder.h"

#include <cstdint>
#include <string>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "checkpoint/adapter.h"
#include "checkpoint/digest.h"
#include "checkpoint/mask_embedding.h"
#include "checkpoint/quantizer_files.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/vocabulary_files.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

// Files count by their names alone, so that a model keeps its digest in any folder.
std::uint64_t DigestTokenizerFiles(const std::filesystem::path& vocabulary,
                                   const TokenizerConfig& config) {
  Digest digest;
  digest.Add(ReadTextFile(vocabulary));
  digest.Add(static_cast<std::uint64_t>(config.chosen_class)).Add(std::uint64_t{config.legacy});
  for (const std::filesystem::path& file : config.files) {
    digest.Add(file.filename().string()).Add(ReadTextFile(file));
  }
  return digest.value();
}

// A dangling link or a file that cannot even be examined counts, so that reading it gives the
// reason and no other tokenizer is taken.
std::string_view FindVocabularyFile(const std::filesystem::path& folder) {
  for (const char* name : kVocabularyFiles) {
    std::error_code error;
    if (symlink_status(folder / name, error).type() != std::filesystem::file_type::not_found) {
      return name;
    }
  }
  return {};
}

}  // namespace

Config CheckpointFolder::ReadConfig() const {
  const std::filesystem::path file = folder_ / "config.json";
  if (std::error_code error; !exists(file, error) && !error) {
    throw ConfigError(
        "{} is missing. Name a folder that holds a Hugging Face checkpoint: config.json and "
        "*.safetensors files.",
        file.string());
  }
  return Config::Read(file);
}

// A dangling link counts as present, so that a damaged cache gives an error and not other defaults.
std::optional<Config> CheckpointFolder::ReadGenerationConfig() const {
  const std::filesystem::path file = folder_ / "generation_config.json";
  if (std::error_code absent; !exists(symlink_status(file, absent))) return std::nullopt;
  return Config::Read(file);
}

bool CheckpointFolder::HasTokenizer() const { return !FindVocabularyFile(folder_).empty(); }

LoadedTokenizer CheckpointFolder::ReadTokenizer() const {
  const std::string_view name = FindVocabularyFile(folder_);
  if (name.empty()) {
    throw ConfigError(
        "{} is missing. Name a model's folder or hub id, or one that has its tokenizer with "
        "--tokenizer.",
        (folder_ / kTokenizerFile).string());
  }
  if (name == kTekkenFile) return ReadTekken();
  LoadedTokenizer loaded{.config = ReadTokenizerConfig(folder_)};
  if (name == kVocabFile) {
    loaded.tokenizer = LoadVocabAndMerges(folder_, loaded.config);
    loaded.config.files.insert(folder_ / kMergesFile);
  } else if (name == kTiktokenFile) {
    loaded.tokenizer = LoadTiktokenModel(folder_, loaded.config);
  } else {
    loaded.tokenizer = std::make_unique<Tokenizer>(folder_ / name, loaded.config);
  }
  loaded.digest = DigestTokenizerFiles(folder_ / name, loaded.config);
  return loaded;
}

LoadedTokenizer CheckpointFolder::ReadTekken() const {
  LoadedTokenizer loaded;
  loaded.tokenizer = LoadTekken(folder_ / kTekkenFile, loaded.config);
  loaded.digest = DigestTokenizerFiles(folder_ / kTekkenFile, loaded.config);
  return loaded;
}

std::unique_ptr<const Tokenizer> CheckpointFolder::ReadVocabulary() const {
  const std::string_view name = FindVocabularyFile(folder_);
  if (name == kVocabFile) {
    return LoadVocabAndMerges(folder_, {.chosen_class = TokenizerClass::kGpt2});
  }
  if (name == kTokenizerFile) return std::make_unique<Tokenizer>(folder_ / name);
  return ReadTokenizer().tokenizer;
}

QuantizationConfig CheckpointFolder::ReadQuantization(const Config& config) const {
  QuantizationConfig stated = QuantizationConfig::Read(config, folder_ / "hf_quant_config.json");
  return stated.method().empty() ? ReadQuantizerFile(folder_).value_or(stated) : stated;
}

std::unique_ptr<TensorSource> CheckpointFolder::OpenTensors(QuantizationConfig quantization) const {
  return OpenStoredTensors(folder_, std::move(quantization));
}

void CheckpointFolder::RefuseAdapter() const {
  lockstep::RefuseAdapter(folder_);
  WarnOfStrayAdapterWeights(folder_);
}

std::set<std::filesystem::path> CheckpointFolder::DecisiveFiles(bool with_weights) const {
  std::set<std::filesystem::path> files;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, unreadable)) {
    const std::string name = entry.path().filename();
    const bool is_quantizers = name.ends_with("config.json") && name.find("quant") != name.npos;
    if (entry.is_regular_file(unreadable) && (name == "config.json" || is_quantizers)) {
      files.insert(entry);
    }
  }
  if (!with_weights) return files;
  if (exists(folder_ / kMaskEmbeddingFile, unreadable)) files.insert(folder_ / kMaskEmbeddingFile);
  try {
    for (std::filesystem::path& file : FindWeightFiles(folder_)) files.insert(std::move(file));
  } catch (const ConfigError& error) {
    LogDebug("{}", error.what());
  }
  return files;
}

}  // namespace lockstep
