#include "checkpoint/hub/settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/lines.h"
#include "base/system.h"

namespace lockstep::hub {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> FirstEnv(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = GetEnv(name)) return value;
  }
  return std::nullopt;
}

// A container's environment reaches the process without a shell to expand "~".
fs::path ExpandHome(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  if (const auto home = GetEnv("HOME")) return *home + path.substr(1);
  const passwd* user = getpwuid(getuid());
  return user ? user->pw_dir + path.substr(1) : path;
}

fs::path HubHome() {
  if (const auto home = GetEnv("HF_HOME")) return ExpandHome(*home);
  return ExpandHome(GetEnv("XDG_CACHE_HOME").value_or("~/.cache")) / "huggingface";
}

fs::path ReadCache(const HubOptions& options) {
  if (options.cache) return ExpandHome(*options.cache);
  const auto cache = FirstEnv({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return cache ? ExpandHome(*cache) : HubHome() / "hub";
}

bool IsOn(std::initializer_list<const char*> names) {
  const std::string value = FirstEnv(names).value_or("");
  const auto equals = [&](const char* yes) { return strcasecmp(value.c_str(), yes) == 0; };
  return equals("1") || equals("on") || equals("yes") || equals("true");
}

std::string ReadEndpoint() {
  std::string endpoint = Trim(GetEnv("HF_ENDPOINT").value_or("https://huggingface.co"));
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.starts_with("http://") && !endpoint.starts_with("https://")) {
    throw ConfigError("HF_ENDPOINT is not a web address. Begin it with https:// or http://.");
  }
  return endpoint;
}

std::optional<std::string> ReadToken(const HubOptions& options) {
  if (!options.token && IsOn({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return std::nullopt;
  auto token = options.token ? options.token : FirstEnv({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (!token) {
    const fs::path file = ExpandHome(GetEnv("HF_TOKEN_PATH").value_or(HubHome() / "token"));
    std::error_code absent;
    if (fs::is_regular_file(file, absent) && access(file.c_str(), R_OK) == 0) {
      token = ReadTextFile(file);
    }
  }
  token = Trim(token.value_or(""));
  if (token->empty()) return std::nullopt;
  if (std::ranges::any_of(*token, [](unsigned char c) { return c <= ' ' || c >= 0x7F; })) {
    throw ConfigError(
        "The Hugging Face token has a space, a line break or a character outside ASCII in it. "
        "Correct --hf-token, HF_TOKEN or the token file.");
  }
  return token;
}

std::chrono::seconds ReadTimeout(const char* name, long fallback) {
  constexpr long kLongest = 3600;
  const long seconds = std::strtol(GetEnv(name).value_or("").c_str(), nullptr, 10);
  return std::chrono::seconds(seconds > 0 ? std::min(seconds, kLongest) : fallback);
}

}  // namespace

bool IsOffline() { return IsOn({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

Settings ReadSettings(const HubOptions& options) {
  return {.cache = ReadCache(options),
          .offline = IsOffline(),
          .endpoint = ReadEndpoint(),
          .token = ReadToken(options),
          .ca_bundle = FirstEnv({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
          .lookup_timeout = ReadTimeout("HF_HUB_ETAG_TIMEOUT", 10),
          .stall_timeout = ReadTimeout("HF_HUB_DOWNLOAD_TIMEOUT", 30)};
}

std::string Trim(std::string_view text) { return std::string(Trimmed(text)); }

}  // namespace lockstep::hub
