#pragma once

#include <memory>
#include <string_view>

#include "protocol/api_context.h"
#include "protocol/field.h"
#include "protocol/generation.h"
#include "protocol/openai/openai_format.h"

namespace lockstep {

// POST /v1/completions. Throws Error.
Generation ReadCompletion(const Field& body, std::string_view request_id,
                          const ApiContext& context);

// All that such a request says, but its prompts.
struct CompletionFields {
  GenerationSpec spec;
  OpenAiReplyOptions reply;
  GrammarStarter start_grammar;  // May be empty.
};
CompletionFields ReadCompletionFields(const Field& body, std::string_view request_id,
                                      const ApiContext& context);

// The format of its reply, without an echo. Borrows the context.
std::unique_ptr<ReplyFormat> CreateCompletionFormat(OpenAiReplyOptions options,
                                                    const GenerationSpec& spec,
                                                    const ApiContext& context);

}  // namespace lockstep
