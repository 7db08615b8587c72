#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <ranges>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/log.h"
#include "base/system.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {
namespace {

// The variables that have an effect. Each is read in this file, by a flag, or by the code that it
// concerns.
constexpr auto kHonoured = std::to_array<std::string_view>(
    {"VLLM_ALLOW_LONG_MAX_MODEL_LEN", "VLLM_API_KEY", "VLLM_BATCH_INVARIANT", "VLLM_NCCL_SO_PATH",
     "VLLM_CPU_KVCACHE_SPACE", "VLLM_ENABLE_RESPONSES_API_STORE",
     "VLLM_ENFORCE_STRICT_TOOL_CALLING", "VLLM_HTTP_TIMEOUT_KEEP_ALIVE", "VLLM_LOGGING_LEVEL",
     "VLLM_LOG_STATS_INTERVAL", "VLLM_SERVER_DEV_MODE", "VLLM_SYSTEM_START_DATE",
     "VLLM_GPT_OSS_HARMONY_SYSTEM_INSTRUCTIONS", "VLLM_MAX_COMPLETION_PROMPTS",
     "VLLM_MAX_TOKENIZE_TOKENS"});

std::optional<double> ReadAmount(const char* name, const char* unit, double least) {
  const auto text = GetEnv(name);
  if (!text) return std::nullopt;
  const auto amount = ParseNumber<double>(Trimmed(*text));
  if (amount >= least && amount <= 1e6) return amount;
  throw ConfigError("{} is \"{}\"; give {} from {} to 1000000.", name, *text, unit, least);
}

std::optional<FixedCosts> ReadFixedCosts() {
  const auto text = GetEnv("LOCKSTEP_FIXED_COSTS");
  if (!text) return std::nullopt;
  std::vector<Seconds> costs;
  for (const auto part : std::views::split(*text, ',')) {
    costs.emplace_back(
        ParseNumber<double>(Trimmed(std::string_view(part.begin(), part.end()))).value_or(0));
  }
  const auto usable = [](Seconds cost) { return cost > Seconds(0) && cost < Seconds(1e6); };
  if (costs.size() == 3 && std::ranges::all_of(costs, usable)) {
    return FixedCosts{costs[0], costs[1], costs[2]};
  }
  throw ConfigError(
      "LOCKSTEP_FIXED_COSTS is \"{}\"; give the seconds that a step, a drafter's pass and a row "
      "take, such as 0.003,0.0001,0.00001.",
      *text);
}

void AddSwitchVariable(FlagSet& flags, const char* name, bool& setting) {
  flags.Then([name, &setting] { setting = ReadSwitchVariable(name, setting); });
}

void AddAmount(FlagSet& flags, const char* name, const char* unit, double least,
               std::function<void(double)> read) {
  flags.Then([=, read = std::move(read)] {
    if (const auto amount = ReadAmount(name, unit, least)) read(*amount);
  });
}

}  // namespace

void AddVariables(FlagSet& flags, ServeOptions& options) {
  ServiceOptions& service = options.service;
  ApiOptions& api = service.api;
  options.stats_interval = Seconds(10);
  AddAmount(flags, "VLLM_LOG_STATS_INTERVAL", "seconds", 0.01,
            [&](double seconds) { options.stats_interval = Seconds(seconds); });
  AddAmount(flags, "VLLM_HTTP_TIMEOUT_KEEP_ALIVE", "seconds", 0,
            [&](double seconds) { options.http.keep_alive_timeout = Seconds(seconds); });
  AddAmount(flags, "VLLM_CPU_KVCACHE_SPACE", "GiB", 0, [&](double gibibytes) {
    // Zero leaves the size to the server.
    if (gibibytes > 0) service.executor.kv_cache_bytes = std::llround(gibibytes * (1 << 30));
  });
  AddSwitchVariable(flags, "VLLM_GPT_OSS_HARMONY_SYSTEM_INSTRUCTIONS",
                    service.chat.harmony_system_instructions);
  AddSwitchVariable(flags, "VLLM_ENABLE_RESPONSES_API_STORE", api.store_responses);
  AddSwitchVariable(flags, "VLLM_SERVER_DEV_MODE", api.development);
  flags.Then(
      [&] { api.max_prompts = ReadCountVariable("VLLM_MAX_COMPLETION_PROMPTS", api.max_prompts); });
  flags.Then([&] {
    if (!ReadSwitchVariable("VLLM_ENFORCE_STRICT_TOOL_CALLING", true)) {
      api.dialect.strictness = ToolStrictness::kNever;
    }
  });
  // These two let a test decide what the clock would otherwise.
  flags.Then([&] { service.fixed_costs = ReadFixedCosts(); });
  AddAmount(flags, "LOCKSTEP_MASK_DEADLINE", "seconds", 0,
            [&](double seconds) { service.mask_deadline = Seconds(seconds); });
}

void NoteIdleVariables() {
  if (GetEnv("VLLM_BATCH_INVARIANT")) {
    LogInfo("Whatever VLLM_BATCH_INVARIANT says, no reply depends on its batch.");
  }
  std::set<std::string_view> idle;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view name = *entry;
    name = name.substr(0, name.find('='));
    if (name.starts_with("VLLM_") && std::ranges::count(kHonoured, name) == 0) idle.insert(name);
  }
  if (!idle.empty()) LogInfo("These variables have no effect: {}.", fmt::join(idle, ", "));
}

}  // namespace lockstep
