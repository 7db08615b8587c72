#pragma once

#include <functional>
#include <memory>

#include "base/clock.h"
#include "engine/client_id.h"

namespace lockstep {

// Does work for the engine that could take too long to do on its thread. Only that thread calls it.
class Background {
 public:
  // Slow tasks queue among themselves, and yield the cores to the model.
  enum class Lane { kQuick, kSlow };

  // Destroying it waits for the tasks that have begun, and drops the others.
  virtual ~Background() = default;

  // `task` must not throw. Within a lane, the clients take turns.
  virtual void Post(Lane lane, ClientId client, std::function<void()> task) = 0;

  // Returns once `done` holds, which only the end of a task can bring about, or after `patience`.
  virtual void Wait(const std::function<bool()>& done, Seconds patience) = 0;
};

// Starts its threads as they are needed. While the system allows it none, Post runs the task.
std::unique_ptr<Background> CreateBackgroundThreads();

}  // namespace lockstep
