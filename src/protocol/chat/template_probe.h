#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "base/json_fwd.h"
#include "protocol/chat/template_omissions.h"
#include "protocol/parsers/output_syntax.h"

namespace lockstep {

// Learns what a chat template does by rendering small requests.
class TemplateProbe {
 public:
  // Gives the prompt for a request's body, or nothing if the template refuses it.
  using Renderer = std::function<std::optional<std::string>(const Json& body)>;

  explicit TemplateProbe(Renderer render) : render_(std::move(render)) {}

  // How it writes a call; kNone if it does not, or in no format that is known here.
  CallFormat FindCallFormat() const;

  // Whether it prints a message of `role` in the middle of a conversation.
  bool PrintsLate(const char* role) const;

  // For requests with tools or for those without, which some models give another template.
  TemplateOmissions FindOmissions(bool with_tools) const;

 private:
  std::optional<std::string> Prompt(const Json& messages, bool with_tools) const;

  Renderer render_;
};

}  // namespace lockstep
