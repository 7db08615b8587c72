#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "engine/request.h"
#include "lockstep/lockstep.h"
#include "protocol/api_context.h"
#include "service/service_options.h"

// These turn the library's options into the typed requests that the server's readers fill too, so
// that defaults and checks cannot differ. All of them throw Error.
namespace lockstep {

ServiceOptions ToServiceOptions(const std::string& model, const LlmOptions& options);

std::vector<TokenId> ToTokens(std::span<const std::int32_t> ids);
TokenIds ToIds(std::span<const TokenId> tokens);

// These block while a constraint compiles. `seed` is for options that have none.
Request ToRequest(std::span<const std::int32_t> prompt, const GenerateOptions& options,
                  const ApiContext& context);
Request ToChunk(std::span<const std::int32_t> chunk, const GenerateOptions& options,
                std::int64_t seed, const ApiContext& context);

PromptText RenderChat(std::span<const ChatTurn> turns, const ApiContext& context);

}  // namespace lockstep
