#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "protocol/chat/conversation.h"
#include "protocol/chat/template_demands.h"
#include "protocol/chat/template_omissions.h"

namespace lockstep {

class CallMarkup;

// Learns what a chat template does by rendering small conversations.
class TemplateProbe {
 public:
  // Gives the prompt for a conversation, or nothing if the template refuses it.
  using Renderer = std::function<std::optional<std::string>(Conversation)>;

  explicit TemplateProbe(Renderer render) : render_(std::move(render)) {}

  // The markup in which the template writes a call. Null if it writes none, or an unknown one.
  const CallMarkup* FindCallMarkup() const;

  // What either of the model's templates demands.
  TemplateDemands FindDemands() const;

  // Whether the reasoning effort "none" gives a prompt that no effort of thinking gives.
  bool KnowsEffortNone() const;

  // Whether the efforts "no_think" and "high" are both accepted, and give different prompts.
  bool KnowsEffortNoThink() const;

  // What the template leaves out. Some models have a second template for requests with tools.
  TemplateOmissions FindOmissions(bool with_tools) const;

 private:
  std::optional<std::string> Prompt(std::vector<Message> messages, bool with_tools) const;
  std::optional<std::string> PromptAt(const char* effort) const;
  bool PrintsInPlace(const char* role) const;
  bool RefusesOnly(const std::vector<Message>& odd, const std::vector<Message>& usual) const;

  Renderer render_;
};

}  // namespace lockstep
