#pragma once

#include <memory>
#include <vector>

#include "protocol/api_context.h"
#include "protocol/responses/response_store.h"
#include "server/request_memory.h"

namespace lockstep {

// All that the routes remember for one API key. A route is given only its caller's, so it cannot
// reach what another client has sent.
struct Client {
  std::unique_ptr<const GrammarCompiler> grammars;  // Null without a tokenizer.
  ApiContext context;                               // With this client's id and grammars.
  std::shared_ptr<ResponseStore> responses;
};

// Returns the clients in the order of their ids. They borrow `memory`, and all that `context`
// borrows.
std::vector<Client> MakeClients(int count, const ApiContext& context, RequestMemory& memory);

}  // namespace lockstep
