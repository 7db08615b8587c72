#include "ops/cuda/recording.h"

#include <functional>
#include <string>

#include "base/ids.h"

namespace lockstep::cuda {

std::uint64_t Recording::Digest() const {
  std::string bytes;
  const auto add = [&](const auto&... values) {
    (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  };
  for (const auto& [name, entry, args, blocks, threads, shared_bytes] : launches) {
    add(entry, args, blocks, threads, shared_bytes);
  }
  for (const Gather& gather : gathers) add(gather.launches_before, gather.buffer, gather.bytes);
  return std::hash<std::string>()(bytes);
}

void Recording::Queue(Gpu& gpu, Team* team, bool paced) const {
  int next = 0;
  for (const Gather& gather : gathers) {
    while (next < gather.launches_before) gpu.Run(launches[next++]);
    if (paced) team->AwaitIdle();
    team->AllGather(gather.buffer, gather.bytes);
  }
  while (next < Count(launches)) gpu.Run(launches[next++]);
}

}  // namespace lockstep::cuda
