#include "workers/cores.h"

#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "base/ids.h"

namespace lockstep::workers {
namespace {

namespace fs = std::filesystem;

// Here and below, what the system does not tell counts as one node of separate cores.
std::string NodeOf(const fs::path& cpu) {
  std::error_code unreadable;
  for (const fs::path& entry : fs::directory_iterator(cpu, unreadable)) {
    if (entry.filename().string().starts_with("node")) return entry.filename();
  }
  return {};
}

int FirstSibling(const fs::path& cpu, int itself) {
  int first = 0;
  return std::ifstream(cpu / "topology/thread_siblings_list") >> first ? first : itself;
}

}  // namespace

Topology ReadTopology() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return {};
  std::map<std::string, std::set<std::pair<int, int>>> found;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    const fs::path folder = "/sys/devices/system/cpu/cpu" + std::to_string(cpu);
    found[NodeOf(folder)].emplace(FirstSibling(folder, cpu), cpu);
  }
  Topology nodes;
  for (const auto& [name, cpus] : found) {
    nodes.emplace_back();
    for (const auto& [core, cpu] : cpus) nodes.back().push_back(cpu);
  }
  return nodes;
}

CoreShare DivideCores(const Topology& nodes, int usable, int rank, int ranks,
                      std::optional<int> threads) {
  const int fair = std::max(1, usable / ranks);
  if (nodes.empty()) return {.threads = threads.value_or(fair)};

  const int first_node = rank * Count(nodes) / ranks;
  const int end_node = std::max(first_node + 1, (rank + 1) * Count(nodes) / ranks);
  std::vector<int> cpus;
  for (int node = first_node; node < end_node; ++node) {
    cpus.insert(cpus.end(), nodes[node].begin(), nodes[node].end());
  }
  const int first_rank = CeilDiv(first_node * ranks, Count(nodes));
  const int neighbours = std::max(1, CeilDiv((first_node + 1) * ranks, Count(nodes)) - first_rank);
  const int each = Count(cpus) / (ranks <= Count(nodes) ? 1 : neighbours);

  const int wanted = threads.value_or(std::clamp(each, 1, fair));
  if (wanted > Count(cpus)) return {.threads = wanted};
  if (wanted > each || each == Count(cpus)) return {cpus, wanted};
  const auto begin = cpus.begin() + (rank - first_rank) * each;
  return {{begin, begin + each}, wanted};
}

void RunOn(const std::vector<int>& cpus) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  if (!cpus.empty()) sched_setaffinity(0, sizeof mask, &mask);
}

}  // namespace lockstep::workers
