#pragma once

#include <pthread.h>

#include <cstddef>

namespace lockstep::test {

// While this lives, the system refuses new threads, as it does at a container's limit.
class ThreadShortage {
 public:
  ThreadShortage() {
    constexpr std::size_t kLargerThanAnyAddressSpace = std::size_t{1} << 60;
    pthread_getattr_default_np(&saved_);
    pthread_attr_t impossible;
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, kLargerThanAnyAddressSpace);
    pthread_setattr_default_np(&impossible);
    pthread_attr_destroy(&impossible);
  }
  ~ThreadShortage() {
    pthread_setattr_default_np(&saved_);
    pthread_attr_destroy(&saved_);
  }
  ThreadShortage(const ThreadShortage&) = delete;
  ThreadShortage& operator=(const ThreadShortage&) = delete;

 private:
  pthread_attr_t saved_{};
};

}  // namespace lockstep::test
