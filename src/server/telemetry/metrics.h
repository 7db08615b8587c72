#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "engine/engine_options.h"
#include "engine/observer.h"
#include "executor/executor.h"

namespace lockstep {

// The series of /metrics, under vLLM's names, labels and buckets where it has them. Any thread.
class Metrics {
 public:
  Metrics(const std::string& model_name, const ExecutorInfo& executor, const EngineOptions& engine);
  ~Metrics();

  void Record(const EngineReport& report);
  void Record(const ExecutorHealth& health);

  // A complete reply with `n` choices for each prompt, of which the longest has so many tokens.
  void RecordReply(int n, int longest_choice);

  // Each distinct `handler` and `method` makes a series, so neither may be a client's own text.
  void RecordHttp(std::string_view handler, std::string_view method, int status);

  // Prometheus's text format.
  std::string Render() const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace lockstep
