#pragma once

namespace lockstep {

// What a chat template demands of a conversation. The histories of agents often break these rules.
struct TemplateDemands {
  bool no_developer = false;  // It refuses, drops or moves a developer message.
  bool system_first = false;  // It does the same to a system message that is not the first message.
  bool no_system = false;     // It refuses every system message.
  bool alternation = false;   // It refuses two messages of the user, or of the assistant, in a row.
  bool reply_after_results = false;  // It refuses a user's message straight after a tool's result.
  bool no_empty_reply = false;       // It refuses a reply that has neither text nor calls.
  bool no_bare_reasoning = false;    // It does so even if the reply has reasoning.
  bool reply_needs_part = false;     // It reads the first part of a reply, even beside calls.
  bool short_call_ids = false;       // It accepts only ids of nine characters, as Mistral's do.
};

}  // namespace lockstep
