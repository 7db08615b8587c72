#include "server/clients.h"

#include "protocol/request_limits.h"

namespace lockstep {

std::vector<Client> MakeClients(int count, const ApiContext& context) {
  const ResponseStore responses(context.options.store_responses ? limit::kStoredBytes : 0);
  std::vector<Client> clients;
  clients.reserve(count);
  for (int id = 0; id < count; ++id) {
    Client& client = clients.emplace_back(
        Client{.grammars = context.grammars ? context.grammars->ForOneOf(count) : nullptr,
               .context = context,
               .responses = std::make_shared<ResponseStore>(responses.Sibling())});
    client.context.client = ClientId{id};
    client.context.grammars = client.grammars.get();
  }
  return clients;
}

}  // namespace lockstep
