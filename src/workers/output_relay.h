#pragma once

#include <thread>

#include "workers/socket.h"

namespace lockstep::workers {

// Copies to the log what a child process prints, such as a failed CHECK or a library's complaint.
// If the child shared our standard error, a blocked log would stop it in the middle of a step.
class OutputRelay {
 public:
  // Throws std::system_error.
  OutputRelay();
  // Copies what the child has printed so far, and waits for no more.
  ~OutputRelay();

  // The child's standard output and standard error go to this descriptor.
  int descriptor() const { return theirs_.descriptor(); }

 private:
  void Run() const;

  Socket ours_;
  Socket theirs_;
  std::thread thread_;
};

}  // namespace lockstep::workers
