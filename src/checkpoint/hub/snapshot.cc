#include "checkpoint/hub/snapshot.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "checkpoint/adapter.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/shards.h"

namespace lockstep::hub {
namespace {

using enum RemoteFile::State;

constexpr const char* kTokenizerFile = "tokenizer.json";
constexpr const char* kWeightsFile = "model.safetensors";

// The first that a repository has holds its weights, or names the files that do. FindWeightFiles
// chooses in the same order. Many EAGLE heads come only in torch's format.
constexpr std::array kWeightForms = {"model.safetensors.index.json", kWeightsFile,
                                     "pytorch_model.bin", "pytorch_model.bin.index.json"};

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
                                       kTokenizerFile,
                                       kConfigFile};

bool IsIndex(std::string_view form) { return form.ends_with(".index.json"); }

}  // namespace

std::optional<std::string> Snapshot::FirstMissing(HubFiles files) const {
  // A repository may hold a tokenizer alone.
  if (files == HubFiles::kMetadata && Has(kTokenizerFile) &&
      cache_->IsMarkedAbsent(commit_, kConfigFile)) {
    return std::nullopt;
  }
  if (!Has(kConfigFile)) return kConfigFile;
  if (files == HubFiles::kMetadata) return std::nullopt;
  const auto* form =
      std::ranges::find_if(kWeightForms, [this](const char* name) { return Has(name); });
  if (form == kWeightForms.end()) return kWeightsFile;
  if (!IsIndex(*form)) return std::nullopt;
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
    if (!IsSettled(name)) names.emplace_back(name);
  }
  if (files == HubFiles::kMetadata) return names;
  for (const char* form : kWeightForms) {
    if (Has(form)) break;
    if (!IsSettled(form)) names.emplace_back(form);
  }
  return names;
}

void Snapshot::Fill(HubFiles files, Remote& remote) const {
  for (const char* name : kMetadataFiles) Settle(name, remote);
  if (files == HubFiles::kMetadata) return;
  RefuseAdapter(folder());  // It would stop the start, so the weights are not worth fetching.
  if (!Has(kConfigFile)) return;
  for (const char* form : kWeightForms) {
    Settle(form, remote);
    if (!Has(form)) continue;
    if (IsIndex(form)) FillShards(form, remote);
    return;
  }
}

bool Snapshot::IsSettled(const std::string& name) const {
  return Has(name) || cache_->IsConfirmedAbsent(commit_, name);
}

void Snapshot::Settle(const std::string& name, Remote& remote) const {
  if (IsSettled(name)) return;
  const RemoteFile file = remote.Look(commit_, name);
  if (file.state == kAbsent) cache_->MarkAbsent(commit_, name);
  if (file.state != kPresent) return;
  cache_->Unmark(commit_, name);
  Download({&file, 1}, remote, *cache_);
}

void Snapshot::FillShards(const std::string& index, Remote& remote) const {
  std::vector<RemoteFile> shards;
  for (const std::string& name : ReadShardNames(folder() / index)) {
    if (Has(name)) continue;
    shards.push_back(remote.Look(commit_, name));
    if (shards.back().state != kPresent) {
      throw ConfigError("The hub does not offer {}, which {} names. Use another revision or model.",
                        name, (folder() / index).string());
    }
  }
  Download(shards, remote, *cache_);
}

}  // namespace lockstep::hub
