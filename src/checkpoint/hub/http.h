#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "checkpoint/hub/settings.h"

namespace lockstep::hub {

// A failure that may not recur on another attempt.
class TransientError : public ConfigError {
 public:
  using ConfigError::ConfigError;
  TransientError(std::chrono::seconds pause, const std::string& text)
      : ConfigError("{}", text), pause_(pause) {}

  // How long the server has asked to be left alone.
  std::chrono::seconds pause() const { return pause_; }

 private:
  std::chrono::seconds pause_{0};
};

struct HttpResponse {
  // Empty if there is no such header. `name` is in lower case.
  std::string Header(const std::string& name) const;

  int status = 0;
  std::map<std::string, std::string> headers;
  std::string redirect;  // The absolute address that a 3xx points to.
};

// Receives the body of a 2xx in parts. What it throws ends the transfer and reaches the caller.
using BodySink = std::function<void(const HttpResponse&, std::string_view part)>;

// Single requests over reused connections. Redirects are the caller's to follow; the token goes
// only to the scheme, host and port of the endpoint. One thread. Borrows the settings.
// A request that gets no whole answer throws TransientError, or ConfigError if none ever could.
class Http {
 public:
  explicit Http(const Settings& settings);

  HttpResponse Head(const std::string& url, std::chrono::seconds timeout);

  // Asks for the bytes from `offset` up to `end`, or else up to the last. A server is free to
  // ignore that.
  HttpResponse Get(const std::string& url, std::int64_t offset, std::optional<std::int64_t> end,
                   const BodySink& sink);

 private:
  HttpResponse Perform(const std::string& url, const BodySink& sink);

  const Settings* settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// "host:port" of an address. The rest can hold a password or a signature, so messages omit it.
std::string HostOf(std::string_view url);

// Percent-encodes all but letters, digits, "-._~" and the characters of `keep`.
std::string EscapeUrl(std::string_view text, std::string_view keep);

}  // namespace lockstep::hub
