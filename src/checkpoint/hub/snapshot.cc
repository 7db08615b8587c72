#include "checkpoint/hub/snapshot.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <set>
#include <string_view>
#include <system_error>

#include "checkpoint/adapter.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/shards.h"
#include "checkpoint/mask_embedding.h"
#include "checkpoint/mistral/mistral_checkpoint.h"
#include "checkpoint/quantizer_files.h"
#include "checkpoint/vocabulary_files.h"

namespace lockstep::hub {
namespace {

using enum RemoteFile::State;

constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kWeightsIndex = "model.safetensors.index.json";

// The first of these files that a repository has holds its weights, or names the files that do.
// FindWeightFiles chooses in the same order. Many EAGLE heads come only in torch's format.
constexpr std::array kWeightForms = {kWeightsIndex, kWeightsFile, "pytorch_model.bin",
                                     "pytorch_model.bin.index.json"};
constexpr std::array kMistralWeightForms = {kConsolidatedIndex, kConsolidatedFile};

// The files that make a snapshot fit to serve come last, so that an interrupted download is never
// taken for a model that has no template. A draft model has no tokenizer.
constexpr std::array kMetadataFiles = {kAdapterConfigFile,
                                       "generation_config.json",
                                       "tokenizer_config.json",
                                       "special_tokens_map.json",
                                       "added_tokens.json",
                                       "chat_template.jinja",
                                       "chat_template.json",
                                       "additional_chat_templates/tool_use.jinja",
                                       "hf_quant_config.json",
                                       kQuantizerFiles[0].name,
                                       kQuantizerFiles[1].name,
                                       kQuantizerFiles[2].name,
                                       kTokenizerFile,
                                       kMergesFile,
                                       kVocabFile,
                                       kTiktokenFile,
                                       kTekkenFile,
                                       kConfigFile,
                                       kParamsFile};

bool IsIndex(std::string_view form) { return form.ends_with(".index.json"); }

// Returns the index's shards if the cache has none of them but has model.safetensors, which is then
// used instead.
std::set<std::string> SupersededShards(const RepoCache& cache, const std::string& commit) {
  const auto has = [&](const std::string& name) { return cache.Has(commit, name); };
  if (!has(kWeightsIndex) || !has(kWeightsFile)) return {};
  try {
    std::set<std::string> shards = ReadShardNames(cache.Snapshot(commit) / kWeightsIndex);
    if (std::ranges::any_of(shards, has)) shards.clear();
    return shards;
  } catch (const ConfigError&) {
    return {};  // FirstMissing reports it.
  }
}

}  // namespace

std::optional<std::string> Snapshot::FirstMissing(HubFiles files) const {
  const auto has = [this](const char* name) { return Has(name); };
  // A repository may hold a tokenizer alone.
  if (files == HubFiles::kMetadata && std::ranges::any_of(kVocabularyFiles, has) &&
      cache_->IsMarkedAbsent(commit_, ConfigFile())) {
    return std::nullopt;
  }
  if (!Has(ConfigFile())) return ConfigFile();
  if (files == HubFiles::kMetadata) return std::nullopt;
  const std::span forms = WeightForms();
  const auto form = std::ranges::find_if(forms, has);
  if (form == forms.end()) return IsMistral() ? kConsolidatedFile : kWeightsFile;
  if (!IsIndex(*form) || (!IsMistral() && !SupersededShards(*cache_, commit_).empty())) {
    return std::nullopt;
  }
  try {
    for (const std::string& shard : ReadShardNames(folder() / *form)) {
      if (!Has(shard)) return shard;
    }
  } catch (const ConfigError&) {
    return fmt::format("a valid {}", *form);  // A later commit may have mended it.
  }
  return std::nullopt;
}

std::vector<std::string> Snapshot::Unsettled(HubFiles files) const {
  std::vector<std::string> names;
  for (const char* name : kMetadataFiles) {
    if (IsNeeded(name) && !IsSettled(name)) names.emplace_back(name);
  }
  if (files == HubFiles::kMetadata) return names;
  if (MayHaveMaskEmbedding(folder()) && !IsSettled(kMaskEmbeddingFile)) {
    names.emplace_back(kMaskEmbeddingFile);
  }
  for (const char* form : WeightForms()) {
    if (Has(form)) break;
    if (!IsSettled(form)) names.emplace_back(form);
  }
  if (IsMistral()) return names;
  for (const std::string& shard : SupersededShards(*cache_, commit_)) {
    if (!IsSettled(shard)) names.push_back(shard);
  }
  return names;
}

void Snapshot::Fill(HubFiles files, Remote& remote, const WeightsObserver& before_weights) const {
  for (const char* name : kMetadataFiles) {
    if (IsNeeded(name)) Settle(name, remote);
  }
  // Whose model it is may have become known only just now.
  for (const char* name : {kTekkenFile, kParamsFile}) {
    if (IsNeeded(name)) Settle(name, remote);
  }
  if (files == HubFiles::kMetadata) return;
  RefuseAdapter(folder());  // It would stop the start, so the weights are not worth fetching.
  if (!Has(ConfigFile())) return;
  if (MayHaveMaskEmbedding(folder())) Settle(kMaskEmbeddingFile, remote);
  for (const char* form : WeightForms()) {
    Settle(form, remote, IsIndex(form) ? nullptr : before_weights);
    if (!Has(form)) continue;
    if (IsIndex(form)) FillShards(form, remote, before_weights);
    return;
  }
}

// A snapshot that has only params.json so far may still get a config.json, which Fill asks for
// first.
bool Snapshot::IsMistral() const {
  if (layout_ != ModelLayout::kAuto) return layout_ == ModelLayout::kMistral;
  return !Has(kConfigFile) && Has(kParamsFile);
}

const char* Snapshot::ConfigFile() const { return IsMistral() ? kParamsFile : kConfigFile; }

std::span<const char* const> Snapshot::WeightForms() const {
  if (IsMistral()) return kMistralWeightForms;
  return kWeightForms;
}

bool Snapshot::IsNeeded(std::string_view name) const {
  // These two choose the tokenizer, whichever layout the weights have.
  if ((name == kTekkenFile || name == kParamsFile) && MayHaveMistralsFiles(folder())) return true;
  if (name == kParamsFile) {
    return layout_ == ModelLayout::kMistral || (layout_ == ModelLayout::kAuto && !Has(kConfigFile));
  }
  if (name == kTekkenFile && IsMistral()) return true;
  // A vocabulary is needed only in the absence of those that are preferred to it.
  const auto* own = std::ranges::find(kVocabularyFiles, name == kMergesFile ? kVocabFile : name);
  return own == kVocabularyFiles.end() ||
         std::none_of(kVocabularyFiles.begin(), own,
                      [this](const char* file) { return Has(file); });
}

bool Snapshot::IsSettled(const std::string& name) const {
  return Has(name) || cache_->IsConfirmedAbsent(commit_, name);
}

void Snapshot::Settle(const std::string& name, Remote& remote,
                      const WeightsObserver& before) const {
  if (IsSettled(name)) return;
  const RemoteFile file = remote.Look(commit_, name);
  if (file.state == kAbsent) cache_->MarkAbsent(commit_, name);
  if (file.state != kPresent) return;
  cache_->Unmark(commit_, name);
  if (before) before(file.size);
  Download({&file, 1}, remote, *cache_);
}

void Snapshot::FillShards(const std::string& index, Remote& remote,
                          const WeightsObserver& before) const {
  const std::set<std::string> names = ReadShardNames(folder() / index);
  std::vector<RemoteFile> shards;
  std::vector<std::string> absent;
  std::int64_t bytes = 0;
  for (const std::string& name : names) {
    if (Has(name)) {
      std::error_code gone;
      bytes += static_cast<std::int64_t>(file_size(folder() / name, gone));
      continue;
    }
    if (!IsSettled(name)) {
      RemoteFile file = remote.Look(commit_, name);
      if (file.state == kAbsent) cache_->MarkAbsent(commit_, name);
      if (file.state == kPresent) {
        bytes += file.size;
        shards.push_back(std::move(file));
        continue;
      }
    }
    absent.push_back(name);
  }
  if (absent.size() == names.size() && index == kWeightsIndex) {
    // The index is left over from other weights, as FindWeightFiles will see.
    Settle(kWeightsFile, remote, before);
    if (Has(kWeightsFile)) return;
  }
  if (!absent.empty()) {
    throw ConfigError("The hub does not offer {}, which {} names. Use another revision or model.",
                      absent.front(), (folder() / index).string());
  }
  if (before && !shards.empty()) before(bytes);
  Download(shards, remote, *cache_);
}

}  // namespace lockstep::hub
