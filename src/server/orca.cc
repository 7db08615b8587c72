#include "server/orca.h"

#include <fmt/core.h>
#include <boost/beast/core/string.hpp>

namespace lockstep {

LoadReporter ChooseLoadReporter(std::string_view format, const Backlog& backlog) {
  const bool json = boost::beast::iequals(format, "JSON");
  if (!json && !boost::beast::iequals(format, "TEXT")) return nullptr;
  return [json, &backlog] {
    const auto [waiting, cache_usage] = backlog.load();
    if (json) {
      return fmt::format(
          R"(JSON {{"named_metrics": {{"kv_cache_usage_perc": {}, "num_requests_waiting": {}}}}})",
          cache_usage, waiting);
    }
    return fmt::format(
        "TEXT named_metrics.kv_cache_usage_perc={}, named_metrics.num_requests_waiting={}",
        cache_usage, waiting);
  };
}

}  // namespace lockstep
