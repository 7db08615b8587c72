#include "cli/check_command.h"

#include <optional>

#include <fmt/core.h>

#include "cli/check/comparison.h"
#include "cli/check/prompts.h"
#include "cli/check/report.h"
#include "cli/parsing/flag_values.h"
#include "cli/serve_flags.h"
#include "cli/tuner.h"
#include "service/service.h"

namespace lockstep {
namespace {

struct CheckOptions {
  std::vector<check::Prompt> prompts = check::BuiltInPrompts();
  int max_tokens = 48;
  std::optional<int> concurrency;
  bool tune = false;
  bool json = false;
};

void AddCheckFlags(FlagSet& flags, CheckOptions& options) {
  flags.Group(kCheckFlags);
  flags.Switch("--tune", "Try every drafter that is to be had, and print the launch line to use",
               [&] { options.tune = true; });
  flags.Value("--prompts", "FILE", "One prompt a line, or JSON Lines (default: a built-in dozen)",
              [&](Text text) { options.prompts = check::ReadPrompts(text); });
  flags.Value("--max-tokens", "N", "For a prompt that gives no limit (default: 48)",
              [&](Text text) { options.max_tokens = ReadInt(text, 1); });
  flags.Value("--concurrency", "N", "Requests at once under load (default: 12, or 1 with --tune)",
              [&](Text text) { options.concurrency = ReadInt(text, 1, 4096); });
  flags.Switch("--json", "Print one JSON object", [&] { options.json = true; });
}

std::vector<check::Case> CasesFor(const CheckOptions& options, const ServiceOptions& serve,
                                  const Service& service) {
  const bool chat = serve.chat.chat_template ||
                    service.model().tokenizer_config.chat_templates.contains("default");
  return check::MakeCases(options.prompts, options.max_tokens, chat, service.context());
}

int CheckLine(const CheckOptions& options, const ServiceOptions& serve) {
  constexpr int kDefaultLoad = 12;
  const Service service(FetchModel(serve, DrafterWait::kUntilDownloaded));
  const ServedModel& model = service.model();
  check::Findings findings = check::RunComparison(
      *model.executor, model.vocabulary(), service.engine_options(),
      CasesFor(options, serve, service), options.concurrency.value_or(kDefaultLoad));
  findings.model = serve.model;
  findings.fingerprint = service.context().fingerprint;
  findings.speculation = service.DescribeSpeculation();
  fmt::print("{}", options.json ? JsonReport(findings) : TextReport(findings));
  return findings.differences.empty() ? 0 : kRepliesDiffer;
}

int Tune(const CheckOptions& options, const ServiceOptions& serve, const FlagSet& flags) {
  const check::Tuning tuning = TryDrafters(
      serve, flags, [&](const Service& service) { return CasesFor(options, serve, service); },
      options.concurrency.value_or(1));
  fmt::print("{}", options.json ? JsonReport(tuning) : TextReport(tuning));
  return tuning.differences().empty() ? 0 : kRepliesDiffer;
}

}  // namespace

int RunCheck(const std::vector<std::string>& arguments) {
  CheckOptions options;
  FlagSet flags("lockstep check",
                "Runs prompts plainly and as a server with these flags would, and compares the "
                "replies and the speed.");
  AddCheckFlags(flags, options);
  const std::optional<ServeOptions> serve = ParseServeFlags(flags, arguments);
  if (!serve) return 0;
  return options.tune ? Tune(options, serve->service, flags) : CheckLine(options, serve->service);
}

}  // namespace lockstep
