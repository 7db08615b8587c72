#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "server/http/http.h"

namespace prometheus {
struct MetricFamily;
}

namespace lockstep {

// The series about HTTP, under the names that vLLM gets from FastAPI's instrumentator. Any thread.
// Each distinct `handler` makes a series, so it may not be a client's own text.
class HttpMetrics {
 public:
  HttpMetrics();
  ~HttpMetrics();

  void Record(std::string_view handler, const HttpAccess& access);
  // Leaves out probes and scrapes, which would hide the sizes and durations of real requests.
  void Record(std::string_view handler, const HttpExchange& exchange);

  std::vector<prometheus::MetricFamily> Collect() const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace lockstep
