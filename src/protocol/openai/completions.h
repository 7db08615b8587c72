#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "protocol/openai/openai_format.h"
#include "protocol/requests/field.h"
#include "protocol/requests/sampling_fields.h"

namespace lockstep {

// POST /v1/completions. Throws Error.
Generation ReadCompletion(const Field& body, std::string_view request_id,
                          const ApiContext& context);

// All that such a request says, but its prompts.
struct CompletionRequest {
  SamplingFields sampling;
  std::optional<Constraint> constraint;
  OpenAiReplyOptions reply;
};
CompletionRequest ReadCompletionRequest(const Field& body, std::string_view request_id,
                                        const ApiContext& context);

// The same, once it is checked and has its defaults. Throws Error.
struct PreparedCompletion {
  GenerationSpec spec;
  OpenAiReplyOptions reply;
  GrammarStarter start_grammar;  // May be empty.
};
PreparedCompletion PrepareCompletion(CompletionRequest request, const ApiContext& context);

// The format of its reply, without an echo. Borrows the context.
std::unique_ptr<ReplyFormat> CreateCompletionFormat(OpenAiReplyOptions options,
                                                    const GenerationSpec& spec,
                                                    const ApiContext& context);

}  // namespace lockstep
