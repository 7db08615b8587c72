#include "cli/check/report.h"
#include "cli/check/verdict.h"
#include "protocol/replies/json_writer.h"

namespace lockstep::check {
namespace {

void Write(const Acceptance& tokens, JsonWriter& json) {
  json.Key("drafted").Int(tokens.drafted);
  json.Key("accepted").Int(tokens.accepted);
}

void Write(const Timing& timing, JsonWriter& json) {
  if (timing.tokens == 0) return;
  json.Key("plain_tokens_per_second").Float(timing.TokensPerSecond(timing.plain));
  json.Key("tokens_per_second").Float(timing.TokensPerSecond(timing.configured));
  json.Key("speed_up").Float(timing.speed_up());
}

void Write(const CaseResult& result, JsonWriter& json) {
  json.Key("name").String(result.name);
  json.Key("prompt_tokens").Int(result.prompt_tokens);
  json.Key("completion_tokens").Int(result.reply_tokens);
  Write(result.alone, json);
}

void Write(const Difference& difference, JsonWriter& json) {
  json.Key("prompt").String(difference.prompt);
  json.Key("pass").String(difference.pass);
  json.Key("what").String(difference.what);
}

void Write(const Contender& contender, JsonWriter& json) {
  json.Key("name").String(contender.name);
  json.Key("default").Bool(contender.is_default);
  json.Key("given").Bool(contender.is_given);
  json.Key("launch_line").String(contender.launch_line);
  if (!contender.error.empty()) {
    json.Key("error").String(contender.error);
    return;
  }
  Write(contender.acceptance(), json);
  Write(contender.trial.pass.timing, json);
}

template <typename Item>
void WriteList(const std::vector<Item>& items, JsonWriter& json) {
  json.Array([&] {
    for (const Item& item : items) json.Object([&] { Write(item, json); });
  });
}

void Write(const PassResult& pass, JsonWriter& json) {
  json.Key("replies").Int(pass.replies);
  json.Key("mean_acceptance_length").Float(pass.drafts.mean_length());
  WriteList(pass.drafts.by_position, json.Key("by_position"));
  json.Key("by_method").Object([&] {
    for (const auto& method : pass.drafts.by_method) {
      json.Key(method.first).Object([&] { Write(method.second, json); });
    }
  });
  Write(pass.timing, json);
}

}  // namespace

std::string JsonReport(const Tuning& tuning) {
  const Recommendation advice = Recommend(tuning);
  const std::vector<Difference> differences = tuning.differences();
  const auto members = [&](JsonWriter& json) {
    json.Key("model").String(tuning.model);
    json.Key("concurrency").Int(tuning.concurrency);
    json.Key("equal").Bool(differences.empty());
    WriteList(differences, json.Key("differences"));
    WriteList(tuning.contenders, json.Key("drafters"));
    if (advice.best) {
      json.Key("best").String(advice.best->name);
      json.Key("launch_line").String(advice.best->launch_line);
    }
    json.Key("verdict").String(advice.text);
  };
  return WriteObject(members) + "\n";
}

std::string JsonReport(const Findings& findings) {
  const Verdict verdict = Judge(findings);
  const auto members = [&](JsonWriter& json) {
    json.Key("model").String(findings.model);
    json.Key("system_fingerprint").String(findings.fingerprint);
    json.Key("speculation").String(findings.speculation);
    json.Key("concurrency").Int(findings.concurrency);
    json.Key("equal").Bool(findings.differences.empty());
    WriteList(findings.differences, json.Key("differences"));
    WriteList(findings.cases, json.Key("prompts"));
    json.Key("alone").Object([&] { Write(findings.alone, json); });
    json.Key("under_load").Object([&] { Write(findings.loaded, json); });
    json.Key("pinned").Object([&] { Write(findings.pinned, json); });
    json.Key("lookups_only").Object([&] { Write(findings.lookups, json); });
    json.Key("rating").String(verdict.rating);
    json.Key("verdict").String(verdict.text);
  };
  return WriteObject(members) + "\n";
}

}  // namespace lockstep::check
