#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "server/caller.h"
#include "server/request_memory.h"
#include "server/task_queue.h"

namespace lockstep {

// The threads on which requests wait for their grammars, so that no reader thread waits. Any thread
// may call it.
class Compilers {
 public:
  // Borrows `memory`.
  explicit Compilers(RequestMemory& memory) : memory_(memory), threads_(kThreads) {}

  // Runs `answer` at once, unless the request `compiles` a grammar: then it runs on one of these
  // threads, as in Caller::Attempt, with `bytes` of memory reserved for it until it is done. Throws
  // what RequestMemory::Admit throws.
  void Attempt(const Caller& caller, bool compiles, std::int64_t bytes,
               std::function<void()> answer) {
    if (!compiles) return answer();
    const auto share = std::make_shared<const RequestMemory::Share>(
        memory_.Admit(caller.client, bytes, /*evictable=*/false));
    caller.Attempt(&threads_, [share, answer = std::move(answer)] { answer(); });
  }

 private:
  // The threads mostly sleep. There are many, so that a cached grammar does not queue behind slow
  // ones.
  static constexpr int kThreads = 32;

  RequestMemory& memory_;
  TaskQueue threads_;
};

}  // namespace lockstep
