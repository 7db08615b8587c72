#include "server/telemetry/http_metrics.h"

#include <algorithm>
#include <array>
#include <string>

#include <fmt/core.h>
#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/summary.h>

namespace lockstep {
namespace {

constexpr auto kPolledRoutes =
    std::to_array<std::string_view>({"/health", "/health_generate", "/live", "/load", "/metrics",
                                     "/ping", "/server_info", "/version"});

// A client may send any word as its method.
std::string MethodLabel(std::string_view method) {
  const bool usual = method == "GET" || method == "POST" || method == "DELETE" || method == "HEAD";
  return std::string(usual ? method : "other");
}

}  // namespace

struct HttpMetrics::Series {
  template <template <typename> class Builder, typename Metric>
  prometheus::Family<Metric>& Register(Builder<Metric> builder, const char* name,
                                       const char* help) {
    return builder.Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& responses =
      Register(prometheus::BuildCounter(), "http_requests_total",
               "HTTP responses, by route and class of status.");
  prometheus::Family<prometheus::Summary>& request_sizes =
      Register(prometheus::BuildSummary(), "http_request_size_bytes", "Bodies of requests.");
  prometheus::Family<prometheus::Summary>& response_sizes =
      Register(prometheus::BuildSummary(), "http_response_size_bytes", "Bodies of responses.");
  prometheus::Family<prometheus::Histogram>& durations =
      Register(prometheus::BuildHistogram(), "http_request_duration_seconds",
               "From a request to the end of its response, by route.");
  prometheus::Histogram& fine_durations =
      Register(prometheus::BuildHistogram(), "http_request_duration_highr_seconds",
               "From a request to the end of its response, in more buckets.")
          .Add({}, std::vector<double>{.01, .025, .05, .075, .1,  .25, .5,  .75, 1,  1.5, 2,
                                       2.5, 3,    3.5, 4,    4.5, 5,   7.5, 10,  30, 60});
};

HttpMetrics::HttpMetrics() : series_(std::make_unique<Series>()) {}

HttpMetrics::~HttpMetrics() = default;

void HttpMetrics::Record(std::string_view handler, const HttpAccess& access) {
  series_->responses
      .Add({{"handler", std::string(handler)},
            {"method", MethodLabel(access.method)},
            {"status", fmt::format("{}xx", access.status / 100)}})
      .Increment();
}

void HttpMetrics::Record(std::string_view handler, const HttpExchange& exchange) {
  if (std::ranges::count(kPolledRoutes, handler) > 0) return;
  prometheus::Labels labels{{"handler", std::string(handler)}};
  const prometheus::Summary::Quantiles none;
  series_->request_sizes.Add(labels, none).Observe(static_cast<double>(exchange.request_bytes));
  series_->response_sizes.Add(labels, none).Observe(static_cast<double>(exchange.response_bytes));
  labels["method"] = MethodLabel(exchange.method);
  series_->durations.Add(labels, std::vector{.1, .5, 1.}).Observe(exchange.duration.count());
  series_->fine_durations.Observe(exchange.duration.count());
}

std::vector<prometheus::MetricFamily> HttpMetrics::Collect() const {
  return series_->registry.Collect();
}

}  // namespace lockstep
