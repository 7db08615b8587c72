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

std::string Equality(const Findings& findings) {
  const int replies = findings.alone.replies + findings.loaded.replies + findings.pinned.replies;
  if (findings.differences.empty()) {
    return fmt::format(
        "  All {} replies have the tokens and log-probability bits of plain decoding.\n", replies);
  }
  return fmt::format("  FAILED: {} of {} replies are not those of plain decoding.\n",
                     findings.differences.size(), replies) +
         Rows(findings.differences, [](const Difference& each) {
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
         SpeedRow(fmt::format("under load, {} at once", findings.concurrency),
                  findings.loaded.timing);
}

std::string Wrap(std::string_view text) {
  constexpr std::size_t kWidth = 78;
  std::string lines;
  while (!text.empty()) {
    const std::size_t end = text.size() <= kWidth ? text.size() : text.rfind(' ', kWidth);
    lines += fmt::format("  {}\n", text.substr(0, end));
    text = end < text.size() ? text.substr(end + 1) : "";
  }
  return lines;
}

}  // namespace

std::string TextReport(const Findings& findings) {
  return fmt::format("\nModel: {} ({})\nSpeculation: {}\n\nEquality\n{}{}{}\nVerdict\n{}",
                     findings.model, findings.fingerprint, findings.speculation, Equality(findings),
                     AcceptanceTables(findings), SpeedTable(findings), Wrap(Judge(findings).text));
}

}  // namespace lockstep::check
