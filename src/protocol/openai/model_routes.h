#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "protocol/api_context.h"
#include "protocol/replies/reply_text.h"
#include "protocol/requests/field.h"

// The routes that describe the model and its tokenizer. Each returns a JSON body, or throws Error.
namespace lockstep {

// GET /v1/models and GET /v1/models/{id}. `created` is a Unix time.
std::string ListModels(std::int64_t created, const ApiContext& context);
std::string DescribeModel(std::string_view name, std::int64_t created, const ApiContext& context);

// GET /tokenizer_info.
std::string DescribeTokenizer(const ApiContext& context);

// POST /tokenize and POST /detokenize.
ReplyText Tokenize(const Field& body, const ApiContext& context);
std::string Detokenize(const Field& body, const ApiContext& context);

}  // namespace lockstep
