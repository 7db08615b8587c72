#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "draft/suffix_drafter.h"

namespace lockstep {

enum class DraftMethod {
  kNgram,
  kSuffix,
  kEagle,
  kEagle3,
  kMtp,
  kDflash,
  kDspark,
  kDraftModel,
  kSelf,
  kAssistant
};

std::string_view NameOf(DraftMethod method);

// --speculative-config. The defaults are what a server does without that flag.
struct SpeculativeConfig {
  static constexpr int kMaxDraftTokens = 128;

  int num_speculative_tokens = 64;  // The longest draft. Zero turns speculation off.
  bool adaptive = true;  // If false, always draft the longest that fits, by one method alone.
  int prompt_lookup_min = 1;
  int prompt_lookup_max = 32;
  SuffixOptions suffix;

  // If unset, the config of `model` decides; without that, the target's own MTP head drafts if it
  // has one.
  std::optional<DraftMethod> method;
  std::optional<std::string> model;  // A folder or a hub id, if the method needs one.
  std::optional<std::string> revision;
  // In place of `model`: where the drafter is within the target's own folder.
  std::optional<std::string> subfolder;

  bool enabled() const { return num_speculative_tokens > 0; }
};

// Reads the flag's value, with vLLM's keys and defaults. Throws ConfigError.
SpeculativeConfig ParseSpeculativeConfig(const Json& object);

// Describes the drafters for the start-up log. `loaded` is the method of the executor's drafter, if
// it has one.
std::string Describe(const SpeculativeConfig& config, std::string_view loaded = {});

}  // namespace lockstep
