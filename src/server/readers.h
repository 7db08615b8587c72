#pragma once

#include <cstddef>

#include "server/task_queue.h"

namespace lockstep {

// The threads that parse, template and tokenise requests. Small, medium and large requests each
// have their own, so a short one never waits for a long one. Reading takes tens of times a
// request's size in memory, so large ones are read one at a time, each after the last one's memory
// has been returned to the system.
class Readers {
 public:
  Readers();
  ~Readers();

  // The queue for a request that has this many bytes to read.
  TaskQueue& For(std::size_t bytes);

 private:
  TaskQueue small_;
  TaskQueue medium_;
  TaskQueue large_;
};

}  // namespace lockstep
