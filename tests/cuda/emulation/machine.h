#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

// The emulated machine, as a test sees and sets it. Work on a stream runs as late as CUDA allows:
// when the host waits for it. A fault is sticky, as in a real context.
//
// A program that is not a test has the environment instead:
//
//   CUDA_VISIBLE_DEVICES   as for CUDA
//   EMULATED_CARD          a file with Machine::major, which a process reads as it starts
//   EMULATED_CONTEXTS      a file, to which a process adds its id as it opens a context
//   EMULATED_FAULT         a file: from its 20th graph on, a process that can remove it faults
namespace lockstep::emulation {

struct Machine {
  int gpus = 2;
  int major = 8;
  bool has_driver = true;
  std::size_t memory_bytes = std::size_t{2} << 30;  // Of each.
  std::size_t foreign_bytes = 0;                    // What other processes have taken of that.

  // Kernels that run in place of those with these entries.
  std::map<const void*, std::function<void(const void* args)>> substitutes;
  std::optional<std::string> fault;
  bool runs_kernels = true;  // A test that only counts launches can do without.

  std::int64_t launches = 0;  // Outside graphs.
  std::int64_t graph_launches = 0;
  std::int64_t waits = 0;
  std::int64_t downloaded_bytes = 0;
};

// Not to be changed while another thread uses a GPU.
Machine& TheMachine();

// For NCCL. `poll` gets its turn on the stream until it returns true. A graph may capture it. Fails
// unless `memory` is the stream's device's.
bool Enqueue(void* stream, const void* memory, std::size_t bytes, std::function<bool()> poll);

}  // namespace lockstep::emulation
