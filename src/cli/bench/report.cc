#include "cli/bench/report.h"

#include <array>

#include <fmt/core.h>

#include "base/ids.h"
#include "base/json.h"
#include "base/log.h"

namespace lockstep::bench {
namespace {

constexpr int kShownFailures = 5;

struct Latency {
  const char* label;
  const char* key;
  std::optional<Distribution> Summary::* field;
};

constexpr std::array kLatencies{
    Latency{"Time to first token", "time_to_first_token_ms", &Summary::first_token},
    Latency{"Time per token", "time_per_token_ms", &Summary::time_per_token},
    Latency{"Pause between events", "pause_ms", &Summary::pause},
    Latency{"Whole request", "request_ms", &Summary::whole}};

double Ratio(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

double PerSecond(std::int64_t count, const Run& run) {
  return static_cast<double>(count) / run.duration.count();
}

std::string LatencyTable(const Summary& summary) {
  std::string rows;
  for (const Latency& latency : kLatencies) {
    if (const auto& d = summary.*latency.field) {
      rows += fmt::format("{:<22}{:>10.1f}{:>10.1f}{:>10.1f}{:>10.1f}{:>10.1f}\n", latency.label,
                          d->mean, d->p50, d->p90, d->p99, d->max);
    }
  }
  if (rows.empty()) return "";
  return fmt::format("\n{:<22}{:>10}{:>10}{:>10}{:>10}{:>10}\n{}", "Milliseconds", "mean", "p50",
                     "p90", "p99", "max", rows);
}

std::string FailureList(const Summary& summary) {
  if (summary.failures.empty()) return "";
  std::string text = "\nFailures\n";
  int left = summary.failed;
  for (int i = 0; i < std::min(Count(summary.failures), kShownFailures); ++i) {
    text += fmt::format("{:>6}  {}\n", summary.failures[i].count, summary.failures[i].reason);
    left -= summary.failures[i].count;
  }
  if (left > 0) text += fmt::format("{:>6}  For other reasons, which --json lists.\n", left);
  return text;
}

}  // namespace

std::string Report::AsText() const {
  std::string text;
  const auto line = [&](const char* label, const std::string& value) {
    text += fmt::format("{:<12}{}\n", label, value);
  };
  line("Model", EscapeControls(workload.model));
  line("Load", fmt::format("{}, {}{} at once, seed {}", NameOf(workload.kind),
                           load.rate ? fmt::format("{} requests/s, up to ", *load.rate) : "",
                           run.peak_concurrency, workload.seed));
  line("Requests",
       fmt::format("{} completed, {} failed{} in {:.1f} s", summary.completed, summary.failed,
                   run.interrupted ? fmt::format(", {} interrupted", summary.unfinished) : "",
                   run.duration.count()));
  line("Tokens",
       fmt::format(
           "{} of prompts{}, {} of output{}", summary.prompt_tokens,
           summary.cached_tokens > 0 ? fmt::format(" ({} cached)", summary.cached_tokens) : "",
           summary.output_tokens,
           summary.tokens_counted ? "" : " (the server gave no count, so these are events)"));
  line("Throughput",
       fmt::format("{:.1f} output tokens/s, {:.2f} requests/s",
                   PerSecond(summary.output_tokens, run), PerSecond(summary.completed, run)));
  if (const auto& drafts = summary.drafts) {
    line("Acceptance",
         fmt::format("{:.0f}% of {} drafted tokens", 100 * Ratio(drafts->accepted, drafts->drafted),
                     drafts->drafted));
  }
  line("Client", fmt::format("{:.1f}% of a core", 100 * (run.client_cpu / run.duration)));
  return text + LatencyTable(summary) + FailureList(summary);
}

std::string Report::AsJson() const {
  Json report = {{"model", workload.model},
                 {"workload", NameOf(workload.kind)},
                 {"seed", workload.seed},
                 {"rate", load.rate ? Json(*load.rate) : Json()},
                 {"peak_concurrency", run.peak_concurrency},
                 {"interrupted", run.interrupted},
                 {"seconds", run.duration.count()},
                 {"client_cpu_seconds", run.client_cpu.count()},
                 {"completed", summary.completed},
                 {"failed", summary.failed},
                 {"unfinished", summary.unfinished},
                 {"failures", Json::array()},
                 {"prompt_tokens", summary.prompt_tokens},
                 {"cached_tokens", summary.cached_tokens},
                 {"output_tokens", summary.output_tokens},
                 {"tokens_counted", summary.tokens_counted},
                 {"output_tokens_per_second", PerSecond(summary.output_tokens, run)},
                 {"requests_per_second", PerSecond(summary.completed, run)},
                 {"acceptance", nullptr}};
  for (const auto& [reason, count] : summary.failures) {
    report["failures"].push_back({{"reason", reason}, {"count", count}});
  }
  if (const auto& drafts = summary.drafts) {
    report["acceptance"] = {{"drafted", drafts->drafted},
                            {"accepted", drafts->accepted},
                            {"rate", Ratio(drafts->accepted, drafts->drafted)}};
  }
  for (const Latency& latency : kLatencies) {
    Json& entry = report[latency.key];
    if (const auto& d = summary.*latency.field) {
      entry = {
          {"mean", d->mean}, {"p50", d->p50}, {"p90", d->p90}, {"p99", d->p99}, {"max", d->max}};
    }
  }
  return DumpJson(report) + "\n";
}

}  // namespace lockstep::bench
