#include "cli/check_command.h"

#include <optional>

#include <fmt/core.h>

#include "cli/check/comparison.h"
#include "cli/check/prompts.h"
#include "cli/check/report.h"
#include "cli/parsing/flag_values.h"
#include "cli/serve_flags.h"
#include "service/service.h"

namespace lockstep {
namespace {

struct CheckOptions {
  std::vector<check::Prompt> prompts = check::BuiltInPrompts();
  int max_tokens = 48;
  int concurrency = 12;
  bool json = false;
};

void AddCheckFlags(FlagSet& flags, CheckOptions& options) {
  flags.Group("Check");
  flags.Value("--prompts", "FILE", "One prompt a line, or JSON Lines (default: a built-in dozen)",
              [&](Text text) { options.prompts = check::ReadPrompts(text); });
  flags.Value("--max-tokens", "N", "For a prompt that gives no limit (default: 48)",
              [&](Text text) { options.max_tokens = ReadInt(text, 1); });
  flags.Value("--concurrency", "N", "Requests at once under load (default: 12)",
              [&](Text text) { options.concurrency = ReadInt(text, 1, 4096); });
  flags.Switch("--json", "Print one JSON object", [&] { options.json = true; });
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

  const Service service(serve->service);
  const ServedModel& model = service.model();
  const bool chat = serve->service.chat.chat_template ||
                    model.tokenizer_config.chat_templates.contains("default");
  const std::vector<check::Case> cases =
      check::MakeCases(options.prompts, options.max_tokens, chat, service.context());
  check::Findings findings = check::RunComparison(
      *model.executor, model.vocabulary(), service.engine_options(), cases, options.concurrency);
  findings.model = serve->service.model;
  findings.fingerprint = service.context().fingerprint;
  fmt::print("{}", options.json ? JsonReport(findings) : TextReport(findings));
  return findings.differences.empty() ? 0 : kRepliesDiffer;
}

}  // namespace lockstep
