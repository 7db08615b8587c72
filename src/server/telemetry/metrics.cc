#include "server/telemetry/metrics.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "base/check.h"
#include "base/log_output.h"
#include "protocol/replies/reply.h"
#include "server/telemetry/process_metrics.h"

namespace lockstep {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Gauge;
using prometheus::Histogram;
using Buckets = Histogram::BucketBoundaries;
using Labels = std::map<std::string, std::string>;

// Dashboards made for earlier releases of vLLM ask for these.
constexpr auto kOlderNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"},
    {"vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total"},
    {"vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total"},
    {"vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds"},
});

// 1, 2, 5, 10, 20, 50 and so on.
Buckets RoundNumbersUpTo(int most) {
  Buckets buckets;
  for (std::int64_t power = 1;; power *= 10) {
    for (const int digit : {1, 2, 5}) {
      if (digit * power > most) return buckets;
      buckets.push_back(static_cast<double>(digit * power));
    }
  }
}

}  // namespace

struct Metrics::Series {
  Family<Counter>& Counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Labels(labels).Register(registry);
  }
  Counter& NewCounter(const char* name, const char* help) { return Counters(name, help).Add({}); }
  Family<Gauge>& Gauges(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Labels(labels).Register(registry);
  }
  Gauge& NewGauge(const char* name, const char* help, const Labels& own) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(own);
  }
  Histogram& NewHistogram(const char* name, const char* help, const Buckets& buckets) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(labels,
                                                                                     buckets);
  }

  Buckets Chosen(std::string_view family, const Buckets& usual) const {
    CHECK(std::ranges::count(kBucketFamilies, family) > 0, "no family of buckets is {}", family);
    const auto custom = options.buckets.find(family);
    return custom == options.buckets.end() ? usual : custom->second;
  }

  void AddBlockTimes();
  void Record(const BlockTimes& times);
  void AddSpeculation(int longest_draft);
  void RecordSpeculation(const EngineReport& report);
  void RecordMethod(const DraftOutcome& draft);
  void Record(const DraftOutcome& draft);
  void Record(const FinishedRequest& request);

  Labels labels;
  MetricsOptions options;
  int max_model_len = 0;
  Buckets token_buckets = Chosen("request_tokens", RoundNumbersUpTo(max_model_len));
  Buckets first_token_buckets =
      Chosen("time_to_first_token", {.001, .005, .01, .02, .04, .06, .08, .1, .25, .5,  .75,
                                     1,    2.5,  5,   7.5, 10,  20,  40,  80, 160, 640, 2560});
  Buckets gap_buckets = Chosen("inter_token_latency", {.01, .025, .05, .075, .1, .15, .2, .3, .4,
                                                       .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80});
  Buckets latency_buckets = Chosen(
      "request_latency",
      {.3, .5, .8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680});
  prometheus::Registry registry{};

  Gauge& running = NewGauge("vllm:num_requests_running", "Requests being computed.", labels);
  Gauge& waiting = NewGauge("vllm:num_requests_waiting", "Requests that are not running.", labels);
  Family<Gauge>& by_reason =
      Gauges("vllm:num_requests_waiting_by_reason", "Requests waiting for room, or for input.");
  Gauge& waiting_for_room = by_reason.Add({{"reason", "capacity"}});
  Gauge& waiting_for_input = by_reason.Add({{"reason", "deferred"}});
  Gauge& cache_usage =
      NewGauge("vllm:kv_cache_usage_perc", "Share of the KV cache in use, from 0 to 1.", labels);

  Counter& prompt_tokens = NewCounter("vllm:prompt_tokens_total", "Prompt tokens, cached or not.");
  Counter& generated_tokens = NewCounter("vllm:generation_tokens_total", "Tokens generated.");
  Counter& preemptions = NewCounter("vllm:num_preemptions_total", "Requests preempted.");
  Counter& prefix_queries =
      NewCounter("vllm:prefix_cache_queries_total", "Tokens looked up in the prefix cache.");
  Counter& prefix_hits =
      NewCounter("vllm:prefix_cache_hits_total", "Tokens found in the prefix cache.");
  Counter& cached_tokens =
      NewCounter("vllm:prompt_tokens_cached_total", "Cached prompt tokens of finished requests.");
  Family<Counter>& by_source = Counters("vllm:prompt_tokens_by_source_total",
                                        "Prompt tokens of finished requests, by their source.");
  Counter& from_compute = by_source.Add({{"source", "local_compute"}});
  Counter& from_cache = by_source.Add({{"source", "local_cache_hit"}});
  Family<Counter>& finished = Counters("vllm:request_success_total", "Requests finished.");
  Counter& corrupted =
      NewCounter("vllm:corrupted_requests_total",
                 "Requests that ended because the model gave a NaN or an infinity.");
  Family<Counter>& hits_by_source =
      Counters("vllm:prompt_tokens_cached_by_source_total",
               "Tokens found in the prefix cache, by where they were kept.");
  Counter& device_hits = hits_by_source.Add({{"source", "device"}});
  Family<Counter>& rejections = prometheus::BuildCounter()
                                    .Name("vllm:admission_rejections_total")
                                    .Help("Requests that a limit on the queue refused.")
                                    .Labels({{"model_name", labels.at("model_name")}})
                                    .Register(registry);
  Counter& too_many_requests = rejections.Add({{"reason", "max_num_queued_reqs"}});
  Counter& too_many_tokens = rejections.Add({{"reason", "max_num_queued_tokens"}});

  Histogram& first_token = NewHistogram("vllm:time_to_first_token_seconds",
                                        "From arrival to the first token.", first_token_buckets);
  Histogram& token_gap =
      NewHistogram("vllm:inter_token_latency_seconds", "Between a request's steps.", gap_buckets);
  Histogram& time_per_token = NewHistogram("vllm:request_time_per_output_token_seconds",
                                           "A request's mean time for a token.", gap_buckets);
  Histogram& total_time =
      NewHistogram("vllm:e2e_request_latency_seconds", "From arrival to the end.", latency_buckets);
  Histogram& queue_time = NewHistogram("vllm:request_queue_time_seconds",
                                       "From arrival to the first step.", latency_buckets);
  Histogram& inference_time = NewHistogram("vllm:request_inference_time_seconds",
                                           "From the first step to the end.", latency_buckets);
  Histogram& prefill_time =
      NewHistogram("vllm:request_prefill_time_seconds", "From the first step to the first token.",
                   latency_buckets);
  Histogram& decode_time = NewHistogram("vllm:request_decode_time_seconds",
                                        "From the first token to the end.", latency_buckets);
  Histogram& prompt_length =
      NewHistogram("vllm:request_prompt_tokens", "Tokens in a prompt.", token_buckets);
  Histogram& computed_length = NewHistogram("vllm:request_prefill_kv_computed_tokens",
                                            "Tokens in a prompt, less cached ones.", token_buckets);
  Histogram& reply_length =
      NewHistogram("vllm:request_generation_tokens", "Tokens in a choice.", token_buckets);
  Histogram& longest_choice = NewHistogram("vllm:request_max_num_generation_tokens",
                                           "Tokens in a reply's longest choice.", token_buckets);
  Histogram& max_tokens =
      NewHistogram("vllm:request_params_max_tokens", "A request's max_tokens.", token_buckets);
  Histogram& n = NewHistogram("vllm:request_params_n", "A request's n.",
                              Chosen("request_params_n", RoundNumbersUpTo(20)));
  Histogram& times_preempted =
      NewHistogram("vllm:request_num_preemptions", "How often a request was preempted.",
                   Chosen("request_num_preemptions", {1, 2, 3, 4, 5, 10, 20}));
  Histogram& step_tokens = NewHistogram(
      "vllm:iteration_tokens_total", "Computed prompt tokens and generated tokens in a step.",
      Chosen("iteration_tokens", {1, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384}));

  Gauge& recovering = NewGauge("lockstep:workers_recovering", "1 while workers restart.", labels);
  Counter& restarts = NewCounter("lockstep:worker_restarts_total", "Recoveries of the workers.");
  Counter& dropped_lines = NewCounter("lockstep:log_lines_dropped_total",
                                      "Lines that the log dropped because nothing read it.");
  std::mutex catching_up{};  // For counters that follow a count kept elsewhere.

  // Only if the engine times its blocks.
  Histogram* block_lifetime = nullptr;
  Histogram* block_idle_time = nullptr;
  Histogram* block_reuse_gap = nullptr;

  // Only with speculation.
  Counter* drafts = nullptr;
  Counter* drafted_tokens = nullptr;
  Counter* accepted_tokens = nullptr;
  Counter* verified_tokens = nullptr;
  std::vector<Counter*> accepted_at;
  std::vector<Counter*> verified_at;
  // These names avoid vllm:spec_decode, since benchmark scripts add up every series that has it in
  // its name.
  Family<Counter>* drafted_by_method = nullptr;
  Family<Counter>* accepted_by_method = nullptr;
  Histogram* draft_length = nullptr;
  Gauge* drafter_paused = nullptr;
};

void Metrics::Series::AddBlockTimes() {
  const Buckets buckets =
      Chosen("kv_cache_residency", {.001, .002, .005, .01, .02, .05, .1,  .2,  .5,   1,   2,
                                    5,    10,   20,   30,  60,  120, 300, 600, 1200, 1800});
  block_lifetime = &NewHistogram("vllm:kv_block_lifetime_seconds",
                                 "From a cached block's allocation to its eviction.", buckets);
  block_idle_time = &NewHistogram("vllm:kv_block_idle_before_evict_seconds",
                                  "From its last use to its eviction.", buckets);
  block_reuse_gap =
      &NewHistogram("vllm:kv_block_reuse_gap_seconds", "Between two uses of a block.", buckets);
}

void Metrics::Series::Record(const BlockTimes& times) {
  for (const Seconds time : times.lifetimes) block_lifetime->Observe(time.count());
  for (const Seconds time : times.idle_times) block_idle_time->Observe(time.count());
  for (const Seconds time : times.reuse_gaps) block_reuse_gap->Observe(time.count());
}

void Metrics::Series::AddSpeculation(int longest_draft) {
  drafts = &NewCounter("vllm:spec_decode_num_drafts_total", "Drafts verified.");
  drafted_tokens = &NewCounter("vllm:spec_decode_num_draft_tokens_total", "Tokens drafted.");
  accepted_tokens = &NewCounter("vllm:spec_decode_num_accepted_tokens_total", "Tokens accepted.");
  Family<Counter>& by_position = Counters("vllm:spec_decode_num_accepted_tokens_per_pos_total",
                                          "Tokens accepted, by their place in the draft.");
  // Every token that is drafted here is also verified.
  verified_tokens = &NewCounter("vllm:spec_decode_num_verified_tokens_total", "Tokens verified.");
  Family<Counter>& verified = Counters("vllm:spec_decode_num_verified_tokens_per_pos_total",
                                       "Tokens verified, by their place in the draft.");
  for (int i = 0; i < longest_draft; ++i) {
    verified_at.push_back(&verified.Add({{"position", std::to_string(i)}}));
    accepted_at.push_back(&by_position.Add({{"position", std::to_string(i)}}));
  }

  drafted_by_method = &Counters("lockstep:draft_tokens_total", "Tokens drafted, by method.");
  accepted_by_method = &Counters("lockstep:accepted_tokens_total", "Tokens accepted, by method.");
  Buckets lengths;
  for (int length = 0; length <= longest_draft; length += length < 8 ? 1 : length) {
    lengths.push_back(length);
  }
  draft_length = &NewHistogram("lockstep:draft_length",
                               "Tokens drafted for a request in a step of decoding.", lengths);
  drafter_paused = &NewGauge("lockstep:drafter_paused",
                             "1 while the neural drafter is not worth its time.", labels);
}

void Metrics::Series::RecordSpeculation(const EngineReport& report) {
  for (const DraftOutcome& draft : report.drafts) Record(draft);
  // Each request that decoded reports a gap, and those without a draft chose the length zero.
  for (int i = Count(report.drafts); i < Count(report.token_gaps); ++i) draft_length->Observe(0);
  drafter_paused->Set(report.drafter_paused ? 1 : 0);
}

void Metrics::Series::RecordMethod(const DraftOutcome& draft) {
  const Labels method{{"method", std::string(draft.method)}};
  drafted_by_method->Add(method).Increment(draft.drafted);
  accepted_by_method->Add(method).Increment(draft.accepted);
}

void Metrics::Series::Record(const DraftOutcome& draft) {
  drafts->Increment();
  drafted_tokens->Increment(draft.drafted);
  accepted_tokens->Increment(draft.accepted);
  for (int i = 0; i < draft.accepted; ++i) accepted_at.at(i)->Increment();
  verified_tokens->Increment(draft.drafted);
  for (int i = 0; i < draft.drafted; ++i) verified_at.at(i)->Increment();
  draft_length->Observe(draft.drafted);
  RecordMethod(draft);
}

void Metrics::Series::Record(const FinishedRequest& request) {
  const Usage& usage = request.usage;
  finished.Add({{"finished_reason", NameOf(request.reason)}}).Increment();
  if (request.not_finite) corrupted.Increment();
  times_preempted.Observe(usage.preemptions);
  const int computed = usage.prompt_tokens - usage.cached_tokens;
  cached_tokens.Increment(usage.cached_tokens);
  from_cache.Increment(usage.cached_tokens);
  from_compute.Increment(computed);
  prompt_length.Observe(usage.prompt_tokens);
  computed_length.Observe(computed);
  reply_length.Observe(usage.completion_tokens);
  max_tokens.Observe(request.max_tokens);

  total_time.Observe((request.queued + request.prefill + request.decoding).count());
  queue_time.Observe(request.queued.count());
  inference_time.Observe((request.prefill + request.decoding).count());
  prefill_time.Observe(request.prefill.count());
  decode_time.Observe(request.decoding.count());
  time_per_token.Observe(request.decoding.count() / std::max(1, usage.completion_tokens - 1));
}

Metrics::Metrics(const MetricsOptions& options, const std::string& model_name,
                 const ExecutorInfo& executor, const EngineOptions& engine)
    : series_(new Series{.labels = {{"model_name", model_name}, {"engine", "0"}},
                         .options = options,
                         .max_model_len = executor.max_model_len}) {
  // Dashboards expect every series from the start, also those that stay at zero here.
  for (const char* reason : {"stop", "length", "abort", "error", "repetition"}) {
    series_->finished.Add({{"finished_reason", reason}});
  }
  series_->by_source.Add({{"source", "external_kv_transfer"}});
  for (const char* source : {"host", "p2p", "disk", "external_unspecified"}) {
    series_->hits_by_source.Add({{"source", source}});
  }
  if (engine.block_sample) series_->AddBlockTimes();
  Family<Gauge>& sleep = series_->Gauges("vllm:engine_sleep_state", "The engine is always awake.");
  sleep.Add({{"sleep_state", "awake"}}).Set(1);
  for (const char* state : {"weights_offloaded", "discard_all"})
    sleep.Add({{"sleep_state", state}});
  if (engine.speculation.enabled()) {
    series_->AddSpeculation(engine.speculation.num_speculative_tokens);
    const char* lookup = engine.speculation.method == DraftMethod::kSuffix ? "suffix" : "ngram";
    series_->RecordMethod({.method = executor.drafter ? executor.drafter->method.c_str() : lookup});
  }
  // How many requests of the longest kind the cache holds.
  const double concurrency =
      static_cast<double>(executor.cache.blocks) / executor.cache.BlocksFor(executor.max_model_len);
  const Labels cache{
      {"engine", "0"},
      {"block_size", std::to_string(executor.cache.block_size)},
      {"num_gpu_blocks", std::to_string(executor.cache.blocks)},
      {"kv_cache_size_tokens", fmt::format("{:.0f}", concurrency * executor.max_model_len)},
      {"kv_cache_max_concurrency", fmt::to_string(concurrency)},
      {"enable_prefix_caching", engine.enable_prefix_caching ? "True" : "False"}};
  series_->NewGauge("vllm:cache_config_info", "The KV cache's settings, as labels.", cache).Set(1);
}

Metrics::~Metrics() = default;

void Metrics::Record(const EngineReport& report) {
  Series& series = *series_;
  series.prompt_tokens.Increment(report.prompt_tokens);
  series.generated_tokens.Increment(report.generated_tokens);
  series.prefix_queries.Increment(report.prefix_queries);
  series.prefix_hits.Increment(report.prefix_hits);
  series.device_hits.Increment(report.prefix_hits);
  series.preemptions.Increment(report.preemptions);
  const int tokens = report.prompt_tokens - report.cached_tokens + report.generated_tokens;
  if (tokens > 0) series.step_tokens.Observe(tokens);
  for (const Seconds time : report.first_token_times) series.first_token.Observe(time.count());
  for (const Seconds time : report.token_gaps) series.token_gap.Observe(time.count());
  if (series.drafts != nullptr) series.RecordSpeculation(report);
  for (const FinishedRequest& request : report.finished) series.Record(request);
  series.Record(report.block_times);
  series.cache_usage.Set(report.cache_usage);
  series.waiting.Set(report.waiting + report.parked);
  series.waiting_for_room.Set(report.waiting);
  series.waiting_for_input.Set(report.parked);
  series.running.Set(report.running);
}

void Metrics::Record(const ExecutorHealth& health) {
  const std::lock_guard lock(series_->catching_up);
  series_->restarts.Increment(std::max(0.0, health.restarts - series_->restarts.Value()));
  series_->dropped_lines.Increment(static_cast<double>(DroppedLogLines()) -
                                   series_->dropped_lines.Value());
  series_->recovering.Set(health.state == ExecutorHealth::State::kRecovering ? 1 : 0);
}

void Metrics::RecordReply(int n, int longest_choice) {
  series_->n.Observe(n);
  series_->longest_choice.Observe(longest_choice);
}

void Metrics::RecordRejection(QueueLimit limit) {
  (limit == QueueLimit::kRequests ? series_->too_many_requests : series_->too_many_tokens)
      .Increment();
}

std::string Metrics::Render() const {
  std::vector<prometheus::MetricFamily> families = series_->registry.Collect();
  for (const auto& [name, older] : kOlderNames) {
    prometheus::MetricFamily copy =
        *std::ranges::find(families, name, &prometheus::MetricFamily::name);
    copy.name = older;
    families.push_back(std::move(copy));
  }
  std::ranges::move(http_.Collect(), std::back_inserter(families));
  std::ranges::move(CollectProcessMetrics(), std::back_inserter(families));
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace lockstep
