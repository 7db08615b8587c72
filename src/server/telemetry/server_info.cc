#include "server/telemetry/server_info.h"

#include "base/error.h"
#include "base/json.h"
#include "server/http/query.h"

namespace lockstep {

std::string DescribeSettings(const ServiceOptions& service, const ExecutorInfo& executor,
                             const EngineOptions& engine) {
  Json settings;
  settings["model_config"] = {{"model", service.model},
                              {"served_model_name", service.api.model_names.front()},
                              {"max_model_len", executor.max_model_len}};
  settings["cache_config"] = {{"block_size", executor.cache.block_size},
                              {"num_gpu_blocks", executor.cache.blocks},
                              {"enable_prefix_caching", engine.enable_prefix_caching}};
  settings["scheduler_config"] = {
      {"max_num_seqs", engine.scheduler.max_num_seqs},
      {"max_num_batched_tokens", engine.scheduler.max_num_batched_tokens}};
  settings["parallel_config"]["tensor_parallel_size"] =
      service.workers ? service.workers->ranks : 1;
  settings["speculative_config"]["num_speculative_tokens"] =
      engine.speculation.num_speculative_tokens;
  return DumpJson(settings);
}

std::string DescribeServer(std::string_view settings, std::string_view version,
                           std::string_view query) {
  const std::string_view format = QueryParameter(query, "config_format").value_or("text");
  if (format != "text" && format != "json") {
    throw RequestError("config_format", "config_format must be text or json.");
  }
  Json info;
  info["vllm_config"] = format == "json" ? ParseJson(settings) : Json(settings);
  info["vllm_env"] = Json::object();
  info["system_env"]["lockstep_version"] = version;
  return DumpJson(info);
}

}  // namespace lockstep
