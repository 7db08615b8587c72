#include <initializer_list>

#include "cli/flags/groups.h"

namespace lockstep {
namespace {

struct IdleFlags {
  const char* reason;
  std::initializer_list<const char*> with_value;
  std::initializer_list<const char*> toggles;
  std::initializer_list<const char*> with_values;
};

void Ignore(FlagSet& flags, const IdleFlags& idle) {
  for (const char* name : idle.with_value) flags.Ignore(name, FlagSet::Kind::kValue, idle.reason);
  for (const char* name : idle.toggles) flags.Ignore(name, FlagSet::Kind::kToggle, idle.reason);
  for (const char* name : idle.with_values) flags.Ignore(name, FlagSet::Kind::kValues, idle.reason);
}

void AddIdleComputeFlags(FlagSet& flags) {
  Ignore(flags, {"nothing is compiled at run time, and graphs size themselves",
                 {"--optimization-level", "--max-cudagraph-capture-size",
                  "--max-seq-len-to-capture", "--performance-mode", "--jit-monitor-mode"},
                 {"--cudagraph-metrics", "--jit-monitor-verbose"},
                 {"--cudagraph-capture-sizes", "--cuda-graph-sizes"}});
  Ignore(flags,
         {"each operation has one implementation",
          {"--attention-backend", "--attention-config", "--gdn-prefill-backend",
           "--kda-prefill-backend", "--kda-decode-backend", "--moe-backend", "--mamba-backend",
           "--mamba-prefill-backend", "--mamba-ssu-algorithm", "--linear-backend",
           "--sparse-indexer-topk-backend", "--kernel-config", "--additional-config",
           "--engram-config", "--ir-op-priority", "--model-impl", "--guided-decoding-backend"},
          {"--enable-flashinfer-autotune", "--disable-cascade-attn", "--monokernel",
           "--use-fp64-gumbel"}});
  Ignore(flags, {"recurrent state is float32, and the server chooses when to cache it",
                 {"--mamba-cache-mode", "--mamba-cache-dtype", "--mamba-ssm-cache-dtype",
                  "--mamba-block-size", "--mamba-cache-philox-rounds", "--replayssm-buffer-len"},
                 {"--enable-mamba-cache-stochastic-rounding",
                  "--enable-mamba-shared-prefix-checkpoint", "--use-replayssm"}});
  Ignore(flags, {"the KV cache has one design",
                 {"--prefix-caching-hash-algo", "--prefix-cache-retention-interval",
                  "--prefix-match-unit"},
                 {"--disable-hybrid-kv-cache-manager", "--enable-extensible-kv-cache",
                  "--kv-sharing-fast-prefill", "--swa-bounded-replay"}});
  Ignore(flags, {"nothing is swapped, offloaded or shared with other servers",
                 {"--swap-space", "--cpu-offload-gb", "--offload-backend", "--offload-group-size",
                  "--offload-num-in-group", "--offload-prefetch-step", "--kv-offloading-size",
                  "--kv-offloading-backend", "--kv-events-config", "--max-num-inflight-kv-loads",
                  "--max-async-kv-loads-per-step"},
                 {},
                 {"--cpu-offload-params", "--offload-params"}});
  Ignore(flags, {"the server never sleeps",
                 {"--sleep-mode-backend"},
                 {"--enable-sleep-mode", "--sleep-mode-offload-cudagraph",
                  "--enable-cumem-allocator", "--enable-nccl-comm-suspend"},
                 {"--sleep-preserve-parameter-names"}});
}

void AddIdleSchedulingFlags(FlagSet& flags) {
  Ignore(flags, {"the scheduler admits in order, and sizes prefill by its measured time",
                 {"--max-num-partial-prefills", "--max-long-partial-prefills",
                  "--prefill-schedule-interval", "--prefill-hold-ttft-weight",
                  "--prefill-hold-max-wait", "--cache-aware-admission-window",
                  "--cache-aware-admission-threshold", "--watermark", "--async-scheduling-depth"},
                 {"--long-prefill-token-threshold-adaptive", "--enable-prefill-hold",
                  "--scheduler-reserve-full-isl"}});
  Ignore(
      flags,
      {"there is one way to split a model",
       {"--distributed-executor-backend", "--decode-context-parallel-size",
        "--prefill-context-parallel-size", "--dcp-comm-backend", "--dcp-kv-cache-interleave-size",
        "--cp-kv-cache-interleave-size", "--pp-microbatch-min-tokens", "--all2all-backend",
        "--eplb-config", "--expert-placement-strategy", "--elastic-ep-max-dp-size", "--ubatch-size",
        "--dbo-schedule", "--dbo-decode-token-threshold", "--dbo-prefill-token-threshold"},
       {"--dcp-q-replicate", "--enable-expert-parallel", "--enable-eplb", "--enable-elastic-ep",
        "--enable-ep-weight-filter", "--enable-dbo", "--enable-hc-sp",
        "--enable-batch-sharded-sampling", "--enable-shm-tensor-arena",
        "--disable-custom-all-reduce"}});
  Ignore(flags,
         {"a server has one front end and one replica",
          {"--api-server-count", "--renderer-num-workers", "--headless-client-handshake-address",
           "--data-parallel-rank", "--data-parallel-start-rank", "--data-parallel-size-local",
           "--data-parallel-address", "--data-parallel-rpc-port", "--data-parallel-backend",
           "--data-parallel-coordinator-startup-timeout-seconds", "--data-parallel-supervisor-port",
           "--dp-supervisor-probe-interval-s", "--dp-supervisor-probe-timeout-s",
           "--dp-supervisor-probe-failure-threshold", "--dp-sync-interval"},
          {"--data-parallel-hybrid-lb", "--data-parallel-external-lb",
           "--data-parallel-multi-port-external-lb", "--disable-nccl-for-dp-synchronization",
           "--aggregate-engine-logging"}});
  Ignore(flags, {"workers are always watched and restarted",
                 {"--distributed-timeout-seconds", "--cpu-distributed-timeout-seconds",
                  "--all2all-timeout-seconds", "--fault-tolerance-config", "--watchdog-config"},
                 {"--enable-fault-tolerance"}});
  Ignore(flags, {"workers keep the affinity that numactl gives the server",
                 {},
                 {"--numa-bind"},
                 {"--numa-bind-nodes", "--numa-bind-cpus"}});
}

void AddIdleModelFlags(FlagSet& flags) {
  Ignore(flags,
         {"there is one loader",
          {"--safetensors-load-strategy", "--safetensors-prefetch-num-threads",
           "--safetensors-prefetch-block-size", "--model-loader-extra-config",
           "--model-share-config", "--max-parallel-loading-workers", "--pt-load-map-location"},
          {"--use-tqdm-on-load", "--shuffle-safetensors-files", "--release-weight-page-cache",
           "--allow-deprecated-quantization"},
          {"--ignore-patterns"}});
  Ignore(flags, {"only text is served",
                 {"--limit-mm-per-prompt",
                  "--mm-processor-kwargs",
                  "--mm-processor-device",
                  "--mm-processor-cache-gb",
                  "--mm-processor-cache-type",
                  "--mm-hasher-algorithm",
                  "--mm-shm-cache-max-object-size-mb",
                  "--mm-shm-cache-buffer-name",
                  "--mm-encoder-tp-mode",
                  "--mm-encoder-attn-backend",
                  "--mm-encoder-attn-dtype",
                  "--mm-encoder-fp8-scale-path",
                  "--mm-encoder-fp8-scale-save-path",
                  "--mm-encoder-fp8-scale-save-margin",
                  "--mm-tensor-ipc",
                  "--mm-tensor-refs-config",
                  "--mm-ipc-gpu-memory-gb",
                  "--media-io-kwargs",
                  "--allowed-local-media-path",
                  "--video-pruning-rate",
                  "--video-pruning-method",
                  "--encoder-cache-size",
                  "--ec-events-config",
                  "--ec-manager-config",
                  "--pooler-config"},
                 {"--language-model-only", "--skip-mm-profiling", "--disable-chunked-mm-input",
                  "--enable-mm-embeds", "--interleave-mm-strings", "--mm-device-do-normalize",
                  "--mm-encoder-fp8-scale-save-every-wrap", "--trust-request-mm-kwargs",
                  "--enable-flash-late-interaction"},
                 {"--allowed-media-domains"}});
  Ignore(flags, {"no adapter is served",
                 {"--max-loras", "--max-lora-rank", "--max-cpu-loras", "--max-expert-lora-rank",
                  "--max-lora-cls-labels", "--lora-dtype", "--lora-split-k-reduction"},
                 {"--fully-sharded-loras", "--specialize-active-lora",
                  "--enable-tower-connector-lora", "--enable-lora-embedding-modules",
                  "--enable-mixed-moe-lora-format", "--enable-moe-shared-loras"},
                 {"--lora-target-modules"}});
  Ignore(flags, {"no plugin or code of a model's is ever run",
                 {"--code-revision", "--endpoint-plugin-stop-timeout"},
                 {"--trust-remote-code"}});
}

void AddIdleServingFlags(FlagSet& flags) {
  Ignore(flags, {"/load always answers", {}, {"--enable-server-load-tracking"}});
  Ignore(flags, {"/inference/v1/generate always answers, and there is no /render",
                 {},
                 {"--enable-scale-out"}});
  Ignore(flags,
         {"there are no such routes or pages",
          {"--cohere-format"},
          {"--cohere-is-reasoning-model", "--disable-fastapi-docs", "--enable-offline-docs"}});
  Ignore(flags, {"headers have one limit, of 32 KiB",
                 {"--h11-max-incomplete-event-size", "--h11-max-header-count"}});
  Ignore(flags, {"the fingerprint is always the server's own", {"--fingerprint-value"}});
  Ignore(flags, {"a variable without effect gets a notice", {}, {"--fail-on-environ-validation"}});
  Ignore(flags, {"there are no traces, no profiles and no log of replies",
                 {"--otlp-traces-endpoint", "--profiler-config"},
                 {"--ray-workers-use-nsight", "--enable-layerwise-nvtx-tracing",
                  "--enable-log-outputs", "--enable-log-deltas"},
                 {"--collect-detailed-traces"}});
  Ignore(flags,
         {"the log and /metrics have no such option",
          {"--log-config-file", "--show-hidden-metrics-for-version"},
          {"--log-error-stack", "--enable-logging-iteration-details", "--enable-mfu-metrics"}});
}

}  // namespace

void AddIdleFlags(FlagSet& flags) {
  AddIdleComputeFlags(flags);
  AddIdleSchedulingFlags(flags);
  AddIdleModelFlags(flags);
  AddIdleServingFlags(flags);
}

}  // namespace lockstep
