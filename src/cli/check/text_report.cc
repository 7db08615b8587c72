#include <algorithm>
#include <string_view>

#include <fmt/core.h>

#include "base/log.h"
#include "cli/check/report.h"
#include "cli/check/verdict.h"

namespace lockstep::check {
namespace {

constexpr int kMaxRows = 20;  // Of a list as long as the prompts file. The JSON has them all.

template <typename Item, typename Row>
std::string Rows(const std::vector<Item>& items, const Row& row) {
  std::string text;
  for (int i = 0; i < std::min(Count(items), kMaxRows); ++i) text += row(items[i]);
  if (Count(items) > kMaxRows) text += fmt::format("  and {} more\n", Count(items) - kMaxRows);
  return text;
}

std::string Equality(int replies, const std::vector<Difference>& differences) {
  if (differences.empty()) {
    return fmt::format(
        "  All {} replies have the tokens and log-probability bits of plain decoding.\n", replies);
  }
  return fmt::format("  FAILED: {} of {} replies are not those of plain decoding.\n",
                     differences.size(), replies) +
         Rows(differences, [](const Difference& each) {
           return fmt::format("  {} ({}): {}\n", each.prompt, each.pass, EscapeControls(each.what));
         });
}

std::string Heading(std::string_view title, std::string_view a, std::string_view b,
                    std::string_view c) {
  return fmt::format("\n{:<34}{:>12}{:>12}{:>10}\n", title, a, b, c);
}

std::string AcceptanceRow(std::string_view name, const Acceptance& tokens) {
  return fmt::format("  {:<32}{:>12}{:>12}{:>9.1f}%\n", name, tokens.drafted, tokens.accepted,
                     100 * tokens.rate());
}

std::string AcceptanceTables(const Findings& findings) {
  std::string positions;
  int position = 0;
  for (const Acceptance& tokens : findings.pinned.drafts.by_position) {
    positions += AcceptanceRow(std::to_string(++position), tokens);
  }
  std::string methods;
  for (const PassResult* pass : {&findings.alone, &findings.loaded, &findings.pinned}) {
    for (const auto& [method, tokens] : pass->drafts.by_method) {
      methods += AcceptanceRow(fmt::format("{}, {}", method, pass->name), tokens);
    }
  }
  const auto table = [](std::string_view title, const std::string& rows) {
    return rows.empty() ? "" : Heading(title, "drafted", "accepted", "rate") + rows;
  };
  return table("Acceptance by position, pinned", positions) +
         table("Acceptance by method", methods);
}

std::string SpeedRow(std::string_view name, const Timing& timing) {
  return fmt::format("  {:<32}{:>12.1f}{:>12.1f}{:>9.2f}x\n", name,
                     timing.TokensPerSecond(timing.plain),
                     timing.TokensPerSecond(timing.configured), timing.speed_up());
}

std::string SpeedTable(const Findings& findings) {
  return Heading("Tokens a second", "plain", "configured", "speed-up") +
         SpeedRow("alone", findings.alone.timing) +
         Rows(findings.cases,
              [](const CaseResult& each) { return SpeedRow("  " + each.name, each.alone); }) +
         (findings.drafter.empty()
              ? ""
              : SpeedRow("alone, with lookups only", findings.lookups.timing)) +
         SpeedRow(fmt::format("under load, {} at once", findings.concurrency),
                  findings.loaded.timing);
}

std::string Wrap(std::string_view text) {
  constexpr std::size_t kWidth = 78;
  std::string lines;
  while (!text.empty()) {
    std::size_t end = text.size() <= kWidth ? text.size() : text.rfind(' ', kWidth);
    if (end == text.npos) end = text.find(' ');  // A path may be longer than a line.
    lines += fmt::format("  {}\n", text.substr(0, end));
    text = end < text.size() ? text.substr(end + 1) : "";
  }
  return lines;
}

std::string LabelOf(const Contender& contender) {
  return EscapeControls(contender.name) + (contender.is_default ? " (default)" : "") +
         (contender.is_given ? " (given)" : "");
}

std::string ContenderTable(const std::vector<Contender>& contenders) {
  std::size_t width = 0;
  for (const Contender& each : contenders) width = std::max(width, LabelOf(each).size());
  std::string table = fmt::format("{:<{}}{:>10}{:>10}{:>14}{:>9}{:>10}\n", "Drafter", width + 2,
                                  "tokens/s", "speed-up", "of pairs", "drafted", "accepted");
  for (const Contender& each : contenders) {
    table += fmt::format("  {:<{}}", LabelOf(each), width);
    const std::vector<double>& pairs = each.trial.speed_ups;
    if (pairs.empty()) {
      table += fmt::format("  {}\n",
                           each.error.empty() ? "No token was timed." : EscapeControls(each.error));
      continue;
    }
    const Timing& timing = each.trial.pass.timing;
    const auto [least, most] = std::ranges::minmax(pairs);
    table += fmt::format("{:>10.1f}{:>9.2f}x{:>14}{:>9}{:>9.0f}%\n",
                         timing.TokensPerSecond(timing.configured), timing.speed_up(),
                         fmt::format("{:.2f} to {:.2f}", least, most), each.acceptance().drafted,
                         100 * each.acceptance().rate());
  }
  return table;
}

}  // namespace

std::string TextReport(const Tuning& tuning) {
  int replies = 0;
  for (const Contender& each : tuning.contenders) replies += each.trial.pass.replies;
  const Recommendation advice = Recommend(tuning);
  return fmt::format(
      "\nModel: {}\n\nEquality\n{}\n{}\nVerdict\n{}{}", tuning.model,
      Equality(replies, tuning.differences()), ContenderTable(tuning.contenders), Wrap(advice.text),
      advice.best ? fmt::format("\nLaunch line\n  {}\n", advice.best->launch_line) : "");
}

std::string TextReport(const Findings& findings) {
  const int replies = findings.alone.replies + findings.loaded.replies + findings.pinned.replies +
                      findings.lookups.replies;
  return fmt::format("\nModel: {} ({})\nSpeculation: {}\n\nEquality\n{}{}{}\nVerdict\n{}",
                     findings.model, findings.fingerprint, findings.speculation,
                     Equality(replies, findings.differences), AcceptanceTables(findings),
                     SpeedTable(findings), Wrap(Judge(findings).text));
}

}  // namespace lockstep::check
