#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "service/served_model.h"

namespace lockstep::bench {

// A model and its engine, without a prefix cache: every run pays for its prompt.
struct Server {
  explicit Server(const ServiceOptions& options);

  ServedModel model;
  Engine engine;
};

ServiceOptions WithoutSpeculation(const ServiceOptions& options);

// Says what was timed, and with which drafters.
void PrintHeading(const ServiceOptions& options, const ServedModel& model,
                  const std::filesystem::path& prompts, int streams, int pairs);

// One user's message, through the model's chat template.
std::vector<TokenId> ChatPrompt(const ServedModel& model, const std::string& message);

struct Task {
  Request request;
  std::string quoted;  // The text to edit, if any.
};

// The file is a list of {"instruction", "text"}. With a text, the task is to edit it, greedily.
// Without, the reply is sampled, since a small model's greedy chat loops and is too easy to draft.
std::vector<Task> ReadTasks(const std::filesystem::path& path, const ServedModel& model);

}  // namespace lockstep::bench
