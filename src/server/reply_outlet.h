#pragma once

#include <functional>
#include <string>
#include <utility>

#include "server/caller.h"

namespace lockstep {

// Sends the slices of one reply: a stream of events, or a JSON body. The head waits for the first
// slice, so a failure before that still gets a status of its own, and a body of one slice gets its
// length. One thread at a time.
class ReplyOutlet {
 public:
  ReplyOutlet(Caller caller, bool streamed) : caller_(std::move(caller)), streamed_(streamed) {}

  const Caller& caller() const { return caller_; }
  bool streamed() const { return streamed_; }
  bool opened() const { return opened_; }

  // Sends the head, unless that has been done.
  void Open(HttpHeaders headers = {});

  // `written` is as in HttpResponder::Write. For a body of one slice, it is not called.
  void Write(std::string slice, std::function<void()> written);
  void WriteLast(std::string slice, std::function<void()> written);

 private:
  const Caller caller_;
  const bool streamed_;
  bool opened_ = false;
};

}  // namespace lockstep
