#include "checkpoint/hub/snapshot.h"

#include <algorithm>
#include <array>
#include <vector>

#include "checkpoint/hub/download.h"
#include "checkpoint/hub/shards.h"

namespace lockstep::hub {
namespace {

using enum RemoteFile::State;

constexpr const char* kTokenizerFile = "tokenizer.json";
constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";
// Many EAGLE heads come in no other form.
constexpr const char* kTorchFile = "pytorch_model.bin";

// The best first.
constexpr std::array kWeightForms = {kWeightsFile, kIndexFile, kTorchFile};

// The files that make a snapshot fit to serve come last, so that an interrupted download is never
// taken for a model that has no template. A draft model has no tokenizer.
constexpr std::array kOptionalFiles = {"generation_config.json",
                                       "tokenizer_config.json",
                                       "special_tokens_map.json",
                                       "chat_template.jinja",
                                       "chat_template.json",
                                       "hf_quant_config.json",
                                       kTokenizerFile};

}  // namespace

std::optional<std::string> Snapshot::FirstMissing(HubFiles files) const {
  // A repository may hold a tokenizer alone.
  if (files == HubFiles::kMetadata && Has(kTokenizerFile) &&
      cache_->IsKnownAbsent(commit_, kConfigFile)) {
    return std::nullopt;
  }
  if (!Has(kConfigFile)) return kConfigFile;
  if (files == HubFiles::kMetadata || Has(kWeightsFile)) return std::nullopt;
  if (!Has(kIndexFile)) return Has(kTorchFile) ? std::nullopt : std::optional(kWeightsFile);
  try {
    for (const std::string& shard : ReadShardNames(folder() / kIndexFile)) {
      if (!Has(shard)) return shard;
    }
  } catch (const ConfigError&) {
    return fmt::format("a valid {}", kIndexFile);  // A later commit may have mended it.
  }
  return std::nullopt;
}

bool Snapshot::IsSettled() const {
  return std::ranges::all_of(kOptionalFiles, [this](const char* name) { return IsSettled(name); });
}

bool Snapshot::IsSettled(const std::string& name) const {
  return Has(name) || cache_->IsKnownAbsent(commit_, name);
}

void Snapshot::Fill(HubFiles files, Remote& remote) const {
  for (const char* name : kOptionalFiles) {
    if (!IsSettled(name)) Settle(remote.Look(commit_, name), remote);
  }
  if (!IsSettled(kConfigFile)) Settle(remote.Look(commit_, kConfigFile), remote);
  if (files == HubFiles::kAll && Has(kConfigFile)) FillWeights(remote);
}

void Snapshot::Settle(const RemoteFile& file, Remote& remote) const {
  if (file.state == kPresent) {
    Download({&file, 1}, remote, *cache_);
    return;
  }
  // The mark is for good and other tools trust it, so a 403 earns one only for a lesser file.
  const bool vital = file.name == kConfigFile || file.name == kTokenizerFile ||
                     std::ranges::count(kWeightForms, file.name) > 0;
  if (file.state == kAbsent || !vital) cache_->MarkAbsent(commit_, file.name);
}

void Snapshot::FillWeights(Remote& remote) const {
  for (const char* name : kWeightForms) {
    if (std::ranges::any_of(kWeightForms, [this](const char* form) { return Has(form); })) break;
    Settle(remote.Look(commit_, name), remote);
  }
  if (Has(kWeightsFile) || !Has(kIndexFile)) return;

  std::vector<RemoteFile> shards;
  for (const std::string& name : ReadShardNames(folder() / kIndexFile)) {
    if (Has(name)) continue;
    shards.push_back(remote.Look(commit_, name));
    if (shards.back().state != kPresent) {
      throw ConfigError("The hub does not offer {}, which {} names. Use another revision or model.",
                        name, (folder() / kIndexFile).string());
    }
  }
  Download(shards, remote, *cache_);
}

}  // namespace lockstep::hub
