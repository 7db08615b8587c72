#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "checkpoint/hub.h"

namespace lockstep::hub {

// The options and the environment, combined by huggingface_hub's rules.
struct Settings {
  std::filesystem::path cache;
  bool offline;
  std::string endpoint;  // With no slash at the end.
  std::optional<std::string> token;
  std::optional<std::string> ca_bundle;
  std::chrono::seconds lookup_timeout;
  std::chrono::seconds stall_timeout;
  std::optional<std::stop_token> quiet;  // Set by DownloadQuietly, to the token that ends it.
};

bool IsOffline();

// Throws ConfigError.
Settings ReadSettings(const HubOptions& options);

// `text` without white space at either end.
std::string Trim(std::string_view text);

}  // namespace lockstep::hub
