#include "server/telemetry/start_summary.h"

#include <string_view>

#include "base/log.h"
#include "base/log_form.h"
#include "server/exposure.h"

namespace lockstep {
namespace {

// A browser cannot open the address that means every interface, so the URL names localhost instead.
std::string ReachableUrl(std::string url) {
  for (const std::string_view any : {"://0.0.0.0:", "://[::]:"}) {
    if (const std::size_t at = url.find(any); at != std::string::npos) {
      url.replace(at, any.size(), "://localhost:");
    }
  }
  return url;
}

void LogSummaryRow(std::string_view name, std::string_view text) {
  if (!text.empty()) LogInfo("  {:<13}{}", name, text);
}

}  // namespace

void LogStartSummary(const ServeOptions& options, const Service& service,
                     const std::string& fingerprint, const std::string& url) {
  const ExecutorInfo& info = service.model().executor->info();
  const LoadSummary& loaded = info.summary;
  LogInfo("Serving {} on {}", options.service.api.model_names.front(), url);
  LogSummaryRow("Model", fmt::format("{}; context of {} tokens", loaded.model, info.max_model_len));
  LogSummaryRow("Device", loaded.devices);
  LogSummaryRow("Arithmetic", NameOf(info.arithmetic));
  LogSummaryRow("Weights", loaded.weights);
  LogSummaryRow("KV cache", loaded.cache);
  LogSummaryRow("State", loaded.state);
  LogSummaryRow("Drafter", service.DescribeSpeculation());
  if (const std::string& chosen = service.model().drafters->chosen(); !chosen.empty()) {
    LogSummaryRow(
        "Chosen",
        chosen + ", since no drafter was named; to go without it, pass --spec-method ngram");
  }
  LogSummaryRow("Fingerprint", fingerprint);
  if (!options.http.unix_socket) {
    if (!options.http.host && !IsGuarded(options)) {
      LogSummaryRow(
          "Access",
          "this machine only; to open up, pass --api-key KEY, or --host 0.0.0.0 for anyone");
    }
    LogSummaryRow("Open", fmt::format("{0} to chat, or {0}/v1 as the API", ReachableUrl(url)));
  }
  // This is uvicorn's line, which comes whatever the level of the log.
  LogBare({LogLevel::kInfo, kUvicornPrefix, "uvicorn.error"}, "Application startup complete.");
}

}  // namespace lockstep
