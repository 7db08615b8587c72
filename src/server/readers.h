#pragma once

#include <cstddef>

#include "server/task_queue.h"

namespace lockstep {

// The threads that parse, template and tokenise requests. Requests of three sizes each have their
// own, so a short one never waits for a long one. Reading takes tens of times a request's size in
// memory, so the largest are read one at a time, each on a heap from which the last one is gone.
class Readers {
 public:
  Readers();
  ~Readers();

  // For a request with so many bytes to read.
  TaskQueue& For(std::size_t bytes);

 private:
  TaskQueue small_;
  TaskQueue medium_;
  TaskQueue large_;
};

}  // namespace lockstep
