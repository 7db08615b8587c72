#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "cli/check/prompts.h"

namespace lockstep::bench {

enum class WorkloadKind { kChat, kEditing, kJson, kSharedPrefix, kRandom, kFile };

// Throws an Error that lists the names if `name` is none of them. kFile cannot be chosen by name.
WorkloadKind ParseWorkloadKind(std::string_view name);
std::string_view NameOf(WorkloadKind kind);

// Fields for every request. Throws Error unless `text` is a JSON object that leaves streaming on.
std::shared_ptr<const Json> ParseExtraBody(std::string_view text);

struct Call {
  std::string_view route;  // Below /v1.
  std::string body;
};

// An endless series of streamed requests, which is a function of these fields.
struct Workload {
  WorkloadKind kind = WorkloadKind::kChat;
  std::vector<check::Prompt> prompts;  // Of kFile.
  std::string model;
  std::optional<int> prompt_tokens;
  int max_tokens = 128;
  std::shared_ptr<const Json> extra_body;  // Merged into each body; a null removes a field.
  std::uint64_t seed = 0;

  Call CallAt(int index) const;
};

}  // namespace lockstep::bench
