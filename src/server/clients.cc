#include "server/clients.h"

#include "protocol/requests/request_limits.h"

namespace lockstep {

std::vector<Client> MakeClients(int count, const ApiContext& context, RequestMemory& memory) {
  const ResponseStore responses(context.options.store_responses ? limit::kStoredBytes : 0);
  std::vector<Client> clients;
  clients.reserve(count);
  for (int id = 0; id < count; ++id) {
    const auto lend = [&memory, id](std::size_t bytes) {
      return std::make_shared<const RequestMemory::Share>(
          memory.Admit(ClientId{id}, static_cast<std::int64_t>(bytes), /*evictable=*/false));
    };
    Client& client = clients.emplace_back(
        Client{.grammars = context.grammars ? context.grammars->ForOneOf(count, lend) : nullptr,
               .context = context,
               .responses = std::make_shared<ResponseStore>(responses.Sibling())});
    client.context.client = ClientId{id};
    client.context.grammars = client.grammars.get();
  }
  return clients;
}

}  // namespace lockstep
