#include "cli/bench/target.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/hub/http.h"

namespace lockstep::bench {
namespace {

constexpr Seconds kPatience{30};
constexpr std::size_t kMaxAnswerBytes = 16 << 20;

// The sum of a counter's series in Prometheus text.
std::optional<std::int64_t> SumOf(const std::string& name, const std::string& metrics) {
  std::optional<std::int64_t> sum;
  std::istringstream lines(metrics);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(name + "{") && !line.starts_with(name + " ")) continue;
    const std::size_t labels_end = line.rfind('}');
    const double value = std::strtod(
        line.c_str() + (labels_end == std::string::npos ? name.size() : labels_end + 1), nullptr);
    if (value >= 0 && value < 1e15) sum = sum.value_or(0) + static_cast<std::int64_t>(value);
  }
  return sum;
}

}  // namespace

Target::Target(std::string_view url, ClientOptions options) : options_(std::move(options)) {
  for (const std::string_view end : {"/", "/completions", "/chat", "/v1"}) {
    if (url.ends_with(end)) url.remove_suffix(end.size());
  }
  root_ = url.find(":/") == std::string_view::npos ? fmt::format("http://{}", url) : url;
  const bool web = root_.starts_with("http://") || root_.starts_with("https://");
  if (!web || hub::HostOf(root_).empty() || root_.find_first_of("?# ") != std::string::npos) {
    throw Error("--url needs an address such as http://localhost:8000, with no query.");
  }
}

std::string Target::UrlOf(std::string_view route) const {
  return fmt::format("{}/v1{}", root_, route);
}

ExchangeResult Target::Get(const std::string& url, std::string& body) const {
  Client client({.api_key = options_.api_key, .timeout = std::min(options_.timeout, kPatience)});
  ExchangeResult result;
  client.Start({.url = url,
                .on_bytes =
                    [&](std::string_view bytes) {
                      body += bytes;
                      if (body.size() > kMaxAnswerBytes) throw Error("The answer has no end.");
                    },
                .on_end = [&](const ExchangeResult& ended) { result = ended; }});
  while (client.running() > 0) client.Poll(kPatience);
  return result;
}

std::string Target::ChooseModel(const std::optional<std::string>& given) const {
  std::string body;
  const ExchangeResult result = Get(UrlOf("/models"), body);
  const std::string host = hub::HostOf(root_);
  const std::string failure = DescribeFailure(result);
  if (result.status == 0) {
    throw ConfigError("No answer from {}. {} Check --url, and that the server has started.", host,
                      failure);
  }
  if (result.status == 401) throw ConfigError("{} answers {}", host, failure);
  if (given) return *given;
  if (!failure.empty()) {
    throw ConfigError("Cannot list the models of {}; check --url, or give --model. {}", host,
                      failure);
  }
  try {
    return ParseJson(body).at("data").at(0).at("id").get<std::string>();
  } catch (const std::exception&) {
    throw ConfigError("{} lists no model under /v1/models. Check --url, or give --model.", host);
  }
}

std::optional<DraftCounts> Target::ReadDraftCounters() const {
  std::string metrics;
  Get(root_ + "/metrics", metrics);
  const auto drafted = SumOf("vllm:spec_decode_num_draft_tokens_total", metrics);
  const auto accepted = SumOf("vllm:spec_decode_num_accepted_tokens_total", metrics);
  if (!drafted || !accepted) return std::nullopt;
  return DraftCounts{*drafted, *accepted};
}

}  // namespace lockstep::bench
