#pragma once

#include <csignal>

namespace lockstep::bench {

// While this object lives, SIGINT and SIGTERM are only recorded. Only one may live at a time.
class Interruption {
 public:
  Interruption() {
    received = 0;
    Handle([](int signal) { received = signal; });
  }
  ~Interruption() { Handle(SIG_DFL); }

  // The signal that came, or zero.
  static int signal() { return received; }

 private:
  static void Handle(void (*handler)(int)) {
    std::signal(SIGINT, handler);
    std::signal(SIGTERM, handler);
  }

  static inline volatile std::sig_atomic_t received = 0;
};

}  // namespace lockstep::bench
