#include "engine/cache_key.h"

#include <fmt/core.h>

#include "base/ids.h"

namespace lockstep {

std::string NamespaceOf(const CacheKey& key) {
  const auto& [client, salt, epoch] = key;  // A new field does not compile until it is added here.
  return fmt::format("{}:{}:{}", ToIndex(client), epoch, salt);
}

}  // namespace lockstep
