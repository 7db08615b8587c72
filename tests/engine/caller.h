#pragma once

#include <deque>
#include <future>
#include <semaphore>
#include <utility>

#include "engine/engine.h"
#include "harness/transcript.h"

namespace lockstep::test {

// The engine's side of one resumable request, which a test can wait for.
struct Caller {
  Caller(Engine& engine, Request first)
      : id(engine.Open(
            std::move(first),
            [this](const Update& update) {
              if (segments.empty() || segments.back().finish) segments.emplace_back();
              segments.back().Add(update);
              if (update.finish) segment_ended.release();
            },
            [this](CloseReason closure) { closed.set_value(closure); })) {}

  CloseReason AwaitClosure() { return closed.get_future().get(); }

  std::deque<Transcript> segments;
  std::counting_semaphore<> segment_ended{0};
  std::promise<CloseReason> closed;
  RequestId id;
};

}  // namespace lockstep::test
