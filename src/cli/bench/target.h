#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cli/bench/client.h"
#include "cli/bench/reply_meter.h"

namespace lockstep::bench {

// The server under load.
class Target {
 public:
  // `url` is the server's root, its /v1, or a route below that. Throws Error.
  Target(std::string_view url, ClientOptions options);

  // `route` is below /v1, as in "/models".
  std::string UrlOf(std::string_view route) const;
  const ClientOptions& options() const { return options_; }

  // `given`, or else the first model that the server lists. Throws a ConfigError if nothing
  // answers, the key is refused, or a list is needed and there is none.
  std::string ChooseModel(const std::optional<std::string>& given) const;

  // vLLM's counters, over all of the server's clients, if it has them.
  std::optional<DraftCounts> ReadDraftCounters() const;

 private:
  ExchangeResult Get(const std::string& url, std::string& body) const;

  std::string root_;
  ClientOptions options_;
};

}  // namespace lockstep::bench
