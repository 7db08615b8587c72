#include "cli/dry_run.h"

#include <algorithm>
#include <cstdio>
#include <optional>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "base/log.h"
#include "base/system.h"
#include "cli/parsing/arguments.h"
#include "cli/parsing/config_errors.h"
#include "cli/parsing/flag_help.h"
#include "executor/load/load_plan.h"
#include "server/exposure.h"
#include "service/served_model.h"

namespace lockstep {
namespace {

std::string Outcome(const FlagSet::Flag& flag) {
  if (flag.ignored) return "no effect: " + flag.help;
  if (flag.secret) return "(hidden)";
  const auto size = flag.type == "SIZE" ? ParseSize(flag.values.front()) : std::nullopt;
  return size ? std::to_string(*size) : fmt::to_string(fmt::join(flag.values, " "));
}

void PrintRow(const std::string& name, const std::string& text) {
  fmt::print("{}", FormatRow(name, EscapeControls(text)));
}

void PrintFlags(const FlagSet& flags) {
  fmt::print("Flags:\n");
  for (const FlagSet::Flag& flag : flags.flags()) {
    if (flag.values.empty() || flag.name == "--dry-run") continue;
    PrintRow(flag.name, Outcome(flag) + (flag.origin.empty() ? "" : " (" + flag.origin + ")"));
  }
  std::fflush(stdout);  // Before any error of the plan.
}

void PrintServer(const ServeOptions& options) {
  const HttpOptions http = ListeningOptions(options);
  fmt::print("\nServer:\n");
  PrintRow("Listens on", http.unix_socket ? http.unix_socket->string()
                                          : fmt::format("{}, port {}", *http.host, http.port));
}

void PrintModel(const LoadPlan& plan, const ServiceOptions& options) {
  fmt::print("\nModel:\n");
  PrintRow("Source", options.model);
  PrintRow("Architecture", plan.model_type);
  PrintRow("Stored format", plan.stored_format.empty() ? "not quantised" : plan.stored_format);
  PrintRow("Device", plan.numeric.device);
  PrintRow("Arithmetic", NameOf(plan.numeric.arithmetic));
  PrintRow("Activations, KV cache",
           fmt::format("{}, {}", NameOf(plan.numeric.dtype), NameOf(plan.numeric.kv_dtype)));
  PrintRow("Speculation", Describe(options.speculation, plan.drafter ? NameOf(*plan.drafter) : ""));
  PrintRow("Longest request", fmt::format("{} tokens", plan.memory.max_model_len));
}

void PrintMemory(const LoadPlan& plan) {
  const MemoryNeeds& needs = plan.needs;
  const CacheLayout& cache = plan.memory.cache;
  fmt::print("\nMemory of a rank:\n");
  PrintRow("Weights", FormatBytes(needs.weight_bytes));
  PrintRow("Activations", FormatBytes(needs.scratch_bytes));
  PrintRow("KV cache", fmt::format("{}: {} tokens in {} blocks", FormatBytes(plan.cache_bytes()),
                                   plan.memory.cache_tokens, cache.blocks));
  if (cache.state_slots > 0) {
    PrintRow("Recurrent state",
             fmt::format("{}: {} slots", FormatBytes(plan.state_bytes()), cache.state_slots));
  }
  const std::int64_t total =
      needs.weight_bytes + needs.scratch_bytes + plan.cache_bytes() + plan.state_bytes();
  PrintRow("Total", fmt::format("{} of {} available", FormatBytes(total),
                                FormatBytes(plan.available.available)));
}

bool NamesModel(const FlagSet& flags) {
  return std::ranges::any_of(flags.flags(), [](const FlagSet::Flag& flag) {
    return (flag.name == "MODEL" || flag.name == "--model") && !flag.values.empty();
  });
}

}  // namespace

void DryRun(const FlagSet& flags, const ServeOptions& options,
            const std::vector<std::string>& problems) {
  if (problems.empty()) PrintFlags(flags);
  std::vector<std::string> found;
  const auto attempt = [&](const auto& check) {
    try {
      check();
    } catch (const Error& error) {
      found.emplace_back(error.what());
    }
  };
  if (options.http.tls.certificate) attempt([&] { const TlsContext loads(options.http.tls); });
  // The model's name may have been taken for the value of an unknown flag. The default model is
  // then not the one to judge.
  std::optional<LoadPlan> plan;
  if (problems.empty() || NamesModel(flags)) attempt([&] { plan = PlanModel(options.service); });
  found.insert(found.end(), problems.begin(), problems.end());
  if (!found.empty()) throw ConfigErrors(std::move(found));

  PrintServer(options);
  PrintModel(*plan, options.service);
  PrintMemory(*plan);
}

}  // namespace lockstep
