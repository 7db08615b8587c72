#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace lockstep::bench {

// Splits a body of server-sent events, which may arrive cut anywhere, into the data of each event.
class EventStream {
 public:
  using Sink = std::function<void(std::string_view data)>;

  // Throws Error if an event has no end, and passes on what `sink` throws.
  void Feed(std::string_view bytes, const Sink& sink);

  // Delivers a last event that no blank line follows.
  void Finish(const Sink& sink) { Feed("\n\n\n", sink); }

 private:
  void EndLine(const Sink& sink);

  std::string line_;
  std::string data_;
  bool after_carriage_return_ = false;
};

}  // namespace lockstep::bench
