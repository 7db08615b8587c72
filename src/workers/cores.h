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

// For this thread and those that it starts. The memory that they touch first is then their node's.
void RunOn(const std::vector<int>& cpus);

}  // namespace lockstep::workers
