#pragma once

#include <optional>
#include <vector>

namespace lockstep::workers {

// The CPUs that a process may use, by NUMA node, with the threads of a core side by side.
using Topology = std::vector<std::vector<int>>;

Topology ReadTopology();

struct CoreShare {
  std::vector<int> cpus;  // Where the rank runs, or none for anywhere.
  int threads = 1;
};

// The share of `rank` among `ranks` on one host, of which `usable` threads can run at once. Each
// gets cores of its own on as few nodes as possible. Ranks with too many `threads` for that share
// their node.
CoreShare DivideCores(const Topology& nodes, int usable, int rank, int ranks,
                      std::optional<int> threads);

// Pins this thread, and those that it starts, to these CPUs. The memory that they touch first then
// lies on their NUMA node.
void RunOn(const std::vector<int>& cpus);

}  // namespace lockstep::workers
