#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "server/caller.h"
#include "server/request_memory.h"
#include "server/task_queue.h"

namespace lockstep {

// Where requests wait for their grammars, so that no reader does. Any thread.
class Compilers {
 public:
  // Borrows `memory`.
  explicit Compilers(RequestMemory& memory) : memory_(memory), threads_(kThreads) {}

  // Runs `answer`, as Caller::Attempt does: at once unless it `compiles`. While it waits, so many
  // `bytes` are reserved for what it holds. Throws what RequestMemory::Admit throws.
  void Attempt(const Caller& caller, bool compiles, std::int64_t bytes,
               std::function<void()> answer) {
    if (!compiles) return answer();
    const auto share = std::make_shared<const RequestMemory::Share>(
        memory_.Admit(caller.client, bytes, /*evictable=*/false));
    caller.Attempt(&threads_, [share, answer = std::move(answer)] { answer(); });
  }

 private:
  // They mostly sleep. With many, a cached grammar does not queue behind slow ones.
  static constexpr int kThreads = 32;

  RequestMemory& memory_;
  TaskQueue threads_;
};

}  // namespace lockstep
