#include "checkpoint/mistral/mistral_checkpoint.h"

#include <climits>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/python_json.h"
#include "checkpoint/mistral/params.h"
#include "checkpoint/mistral/tensor_names.h"
#include "checkpoint/safetensors.h"
#include "text/tekken.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

std::vector<std::filesystem::path> FindConsolidatedFiles(const std::filesystem::path& folder) {
  std::error_code absent;
  if (exists(folder / kConsolidatedIndex, absent)) return FindShards(folder / kConsolidatedIndex);
  std::set<std::filesystem::path> files;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder, absent)) {
    if (file.filename().string().starts_with("consolidated") &&
        file.extension() == ".safetensors") {
      files.insert(file);
    }
  }
  if (files.empty()) {
    throw ConfigError(
        "{} has no consolidated*.safetensors. Download those to that folder, or serve its "
        "config.json and model*.safetensors with --config-format hf --load-format hf.",
        folder.string());
  }
  return {files.begin(), files.end()};
}

// Mistral's RoPE pairs neighbouring rows of a head, and transformers' those half a head apart.
std::vector<int> NeighboursApart(int rows, int head_dim) {
  const int pairs = head_dim / 2;
  std::vector<int> order(rows);
  for (int row = 0; row < rows; ++row) {
    const int i = row % head_dim;
    order[row] = row - i + i % pairs * 2 + i / pairs;
  }
  return order;
}

}  // namespace

bool MayHaveMistralsFiles(const std::filesystem::path& folder) {
  try {
    const std::string type =
        Config::Read(folder / "config.json").FindText("model_type").value_or("");
    return type.starts_with("mistral") || type.starts_with("ministral");
  } catch (const ConfigError&) {
    return false;  // Loading the model reports it.
  }
}

std::filesystem::path PreferMistralsTokenizer(const std::filesystem::path& path) {
  std::error_code absent;
  const bool has_both = exists(path / kParamsFile, absent) && exists(path / kTekkenFile, absent);
  return has_both ? path / kParamsFile : path;
}

Config MistralCheckpoint::ReadConfig() const {
  if (std::error_code error; !exists(path(), error) && !error) {
    throw ConfigError(
        "{} is missing. For a checkpoint that has a config.json, leave out --config-format mistral "
        "and --load-format mistral.",
        path().string());
  }
  return TranslateParams(ReadPythonJsonFile(path()), path());
}

LoadedTokenizer MistralCheckpoint::ReadTokenizer() const {
  std::error_code absent;
  const bool has_tekken = exists(symlink_status(folder_.path() / kTekkenFile, absent));
  return has_tekken ? folder_.ReadTekken() : folder_.ReadTokenizer();
}

std::unique_ptr<TensorSource> MistralCheckpoint::OpenTensors(
    QuantizationConfig quantization) const {
  const int head_dim = ReadConfig().Int("head_dim", 2, INT_MAX);
  const auto order_rows = [head_dim](const std::string& module, int rows) {
    if (!module.ends_with(".q_proj") && !module.ends_with(".k_proj")) return std::vector<int>();
    if (head_dim % 2 != 0 || rows % head_dim != 0) {
      throw ConfigError("The {} rows of {} are not whole heads of {}. Correct params.json.", rows,
                        module, head_dim);
    }
    return NeighboursApart(rows, head_dim);
  };
  return OpenStoredTensors(folder_.path(), std::move(quantization),
                           {FindConsolidatedFiles, TranslateTensorName, order_rows});
}

std::set<std::filesystem::path> MistralCheckpoint::DecisiveFiles(bool with_weights) const {
  std::set<std::filesystem::path> files;
  if (std::error_code absent; exists(path(), absent)) files.insert(path());
  if (!with_weights) return files;
  try {
    for (const auto& file : FindConsolidatedFiles(folder_.path())) files.insert(file);
  } catch (const ConfigError& error) {
    LogDebug("{}", error.what());
  }
  return files;
}

}  // namespace lockstep
