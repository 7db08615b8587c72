#include "protocol/replies/request_id.h"

#include <algorithm>
#include <random>

#include <fmt/core.h>

namespace lockstep {

std::string MakeRequestId(std::string_view given) {
  if (given.empty()) {
    thread_local std::random_device entropy;
    return fmt::format("{:08x}{:08x}{:08x}{:08x}", entropy(), entropy(), entropy(), entropy());
  }
  constexpr std::size_t kMaxLength = 128;
  std::string id(given.substr(0, kMaxLength));
  std::ranges::replace_if(id, [](unsigned char c) { return c <= ' ' || c > '~'; }, '_');
  return id;
}

}  // namespace lockstep
