#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "engine/client_id.h"
#include "server/http/http.h"

namespace lockstep {

// The keys that are accepted. Each is one client. With none, every request is client 0's.
class ApiKeys {
 public:
  explicit ApiKeys(const std::vector<std::string>& keys);

  int clients() const { return std::max(Count(digests_), 1); }

  // Finds the client by its bearer token, or else by x-api-key, which Anthropic's clients send.
  // Returns nothing if neither is accepted. The time that this takes reveals nothing of a key, not
  // even its length.
  std::optional<ClientId> Identify(const HttpRequest& request) const;

 private:
  using Digest = std::array<unsigned char, 32>;
  static Digest Hash(std::string_view key);
  std::optional<ClientId> Find(std::string_view key) const;

  std::vector<Digest> digests_;
};

}  // namespace lockstep
