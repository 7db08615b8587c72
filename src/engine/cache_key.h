#pragma once

#include <cstdint>
#include <string>

#include "engine/client_id.h"

namespace lockstep {

// Everything beside the prompt that decides who may share cached work. Only requests with equal
// keys share prefixes, or draft from each other's replies.
struct CacheKey {
  ClientId client{};
  std::string salt;        // The request's `cache_salt`.
  std::int64_t epoch = 0;  // How often the prefix cache had been reset when the request arrived.

  bool operator==(const CacheKey&) const = default;
};

// The name under which the caches file this key's entries. Different keys have different names.
std::string NamespaceOf(const CacheKey& key);

}  // namespace lockstep
