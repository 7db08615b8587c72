#include "engine/slot_shares.h"

#include <algorithm>

namespace lockstep {
namespace {

template <typename Key>
int CountOf(const std::unordered_map<Key, int>& counts, Key key) {
  const auto found = counts.find(key);
  return found == counts.end() ? 0 : found->second;
}

template <typename Key>
void Decrement(std::unordered_map<Key, int>& counts, Key key) {
  if (--counts.at(key) == 0) counts.erase(key);
}

using TokensByClient = std::unordered_map<ClientId, std::int64_t>;

// A measure of each client's part of the cache.
TokensByClient CountTokens(std::span<Sequence* const> running) {
  TokensByClient tokens;
  for (const Sequence* each : running) tokens[each->client] += Count(each->reply.tokens());
  return tokens;
}

std::int64_t TokensOnceStarted(TokensByClient& tokens, const Sequence& waiting) {
  return tokens[waiting.client] + Count(waiting.reply.tokens());
}

}  // namespace

void SlotShares::Start(const Sequence& sequence) {
  ++clients_[sequence.client];
  ++groups_[sequence.group];
}

void SlotShares::Stop(const Sequence& sequence) {
  Decrement(clients_, sequence.client);
  Decrement(groups_, sequence.group);
}

int SlotShares::ClientSize(const Sequence& sequence) const {
  return CountOf(clients_, sequence.client);
}

int SlotShares::GroupLevel(const Sequence& sequence) const {
  return (CountOf(groups_, sequence.group) - (sequence.cache.is_open() ? 1 : 0)) / eighth_;
}

SlotShares::Claim SlotShares::ClaimOf(const Sequence& sequence) const {
  return {sequence.priority, ClientSize(sequence), GroupLevel(sequence), sequence.ticket};
}

Sequence& SlotShares::Victim(std::span<Sequence* const> running) const {
  return *std::ranges::max(running, {}, [this](const Sequence* each) { return ClaimOf(*each); });
}

Sequence* SlotShares::FindOverShare(std::span<Sequence* const> running, const Sequence& waiting,
                                    Shortage shortage) const {
  // Many short sequences need not give way to the second long one of another client.
  const bool by_tokens = shortage == Shortage::kBlocks && ClientSize(waiting) > 0;
  TokensByClient tokens = by_tokens ? CountTokens(running) : TokensByClient();
  const auto is_over = [&](const Sequence& each) {
    if (each.client == waiting.client) return GroupLevel(each) > GroupLevel(waiting);
    return ClientSize(each) - 1 > ClientSize(waiting) &&
           (!by_tokens || tokens[each.client] > TokensOnceStarted(tokens, waiting));
  };
  Sequence* found = nullptr;
  for (Sequence* each : running) {
    if (each->priority < waiting.priority || !is_over(*each)) continue;
    if (found == nullptr || ClaimOf(*each) > ClaimOf(*found)) found = each;
  }
  return found;
}

// Nothing passes a client that has nothing running, so its turn comes.
bool SlotShares::MayPass(std::span<Sequence* const> running, const Sequence& waiting,
                         const Sequence& blocked) const {
  if (ClientSize(blocked) == 0 || waiting.priority > blocked.priority) return false;
  TokensByClient tokens = CountTokens(running);
  return TokensOnceStarted(tokens, waiting) <= TokensOnceStarted(tokens, blocked);
}

}  // namespace lockstep
