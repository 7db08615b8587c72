#pragma once

namespace lockstep {

// What a chat template leaves out of a prompt without a word.
struct TemplateOmissions {
  bool tools = false;
  bool tools_without_system = false;  // It prints them only within a system message.
  bool calls = false;                 // It drops or refuses them.
  bool later_calls = false;           // It drops or refuses those after the first of a message.
  bool results = false;
  bool system = false;  // It drops or refuses a system message.
};

}  // namespace lockstep
