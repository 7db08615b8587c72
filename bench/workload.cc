#include "workload.h"

#include "base/error.h"
#include "base/json.h"
#include "text/chat_template.h"

namespace lockstep::bench {

Server::Server(const ServiceOptions& options)
    : model(LoadModel(options)),
      engine(*model.executor, model.vocabulary(),
             {.speculation = options.speculation,
              .enable_prefix_caching = false,
              .eos_tokens = model.eos_tokens}) {}

ServiceOptions WithoutSpeculation(const ServiceOptions& options) {
  return {.model = options.model,
          .executor = options.executor,
          .speculation = {.num_speculative_tokens = 0}};
}

void PrintHeading(const ServiceOptions& options, const ServedModel& model,
                  const std::filesystem::path& prompts, int streams, int pairs) {
  const auto& loaded = model.executor->info().drafter;
  fmt::print("\n{} on {}, whole requests, {} at once, {} pairs\n  {}\n", prompts.string(),
             options.model, streams, pairs,
             Describe(options.speculation, loaded ? loaded->method : ""));
}

std::vector<TokenId> ChatPrompt(const ServedModel& model, const std::string& message) {
  const auto source = model.tokenizer_config.chat_templates.find("default");
  if (source == model.tokenizer_config.chat_templates.end()) {
    throw Error("The model has no chat template. Name a chat model.");
  }
  Json variables = model.tokenizer_config.special_tokens;
  variables["messages"] = {{{"role", "user"}, {"content", message}}};
  variables["add_generation_prompt"] = true;
  variables["enable_thinking"] = false;
  return model.tokenizer->Encode(ChatTemplate(source->second).Render(variables), false);
}

std::vector<Task> ReadTasks(const std::filesystem::path& path, const ServedModel& model) {
  std::vector<Task> tasks;
  for (const Json& entry : ReadJsonFile(path)) {
    auto message = entry.at("instruction").get<std::string>();
    Task task{.request = {.sampling = {.temperature = 0.7F, .seed = tasks.size()},
                          .stopping = {.max_tokens = 96}},
              .quoted = entry.value("text", "")};
    if (!task.quoted.empty()) {
      message += fmt::format("\n\n\"{}\"", task.quoted);
      // The limit leaves room for the edit, and none for a loop.
      const int length = Count(model.tokenizer->Encode(task.quoted, false));
      task.request.sampling.temperature = 0;
      task.request.stopping.max_tokens = length + length / 4;
    }
    task.request.prompt.tokens = ChatPrompt(model, message);
    tasks.push_back(std::move(task));
  }
  return tasks;
}

}  // namespace lockstep::bench
