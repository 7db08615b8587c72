#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace lockstep {

// The bytes to and from one client, over TCP, TLS or a Unix socket, and a timer. I/O thread only.
// One read and one write may be pending at a time. No callback runs within the call that takes it,
// and each must keep the stream and its buffer alive.
class Stream {
 public:
  using Done = std::function<void(bool ok, std::size_t bytes)>;

  virtual ~Stream() = default;

  virtual std::string peer() const = 0;

  // Precedes any read or write.
  virtual void Handshake(Done done) = 0;
  // Each of these two transfers some of the bytes. The end of the input counts as a failure.
  virtual void Read(std::span<char> buffer, Done done) = 0;
  virtual void Write(std::string_view data, Done done) = 0;
  // Tells the client that no more will come. Reading goes on. `done` may never run.
  virtual void FinishSending(Done done) = 0;
  // Fails what is pending, and cancels the alarm.
  virtual void Close() = 0;

  // Replaces the previous alarm.
  virtual void SetAlarm(Seconds delay, std::function<void()> ring) = 0;
  virtual void CancelAlarm() = 0;
};

}  // namespace lockstep
