#pragma once

#include <optional>
#include <vector>

#include "base/clock.h"
#include "engine/request.h"
#include "protocol/api_context.h"
#include "protocol/replies/json_writer.h"

namespace lockstep {

// The `metrics` of a reply with one choice: how long it took, and how its drafts fared. The flags
// say which of the two are reported. None of it is covered by the promise.
class RequestMetrics {
 public:
  explicit RequestMetrics(const ApiContext& context);

  bool enabled() const { return timed_ || drafts_ != DraftMetrics::kNone; }

  // Takes every update of the choice, each of which is one step.
  void Observe(const Update& update);

  // Notes that the latest update gave a stream some content, as opposed to reasoning or a call.
  void ObserveContent();

  enum class Unknowns { kNull, kLeftOut };

  // Writes the member `metrics`, if it is enabled.
  void Write(Unknowns unknowns, JsonWriter& json) const;

 private:
  void WriteTimes(Unknowns unknowns, JsonWriter& json) const;
  void WriteDrafts(JsonWriter& json) const;

  bool timed_;
  DraftMetrics drafts_;
  Usage usage_;
  Timing timing_;
  std::optional<Seconds> first_content_;
  std::vector<int> histogram_;  // Entry i counts the drafts of which i tokens were accepted.
  // For each step that had a draft, if the details are wanted.
  std::vector<int> accepted_;
  std::vector<int> drafted_;
};

}  // namespace lockstep
