#include "server/http/connection_table.h"

#include <algorithm>
#include <tuple>

#include <fmt/core.h>

namespace lockstep {
namespace {

// The limit on all connections' buffers together: unfinished heads and small bodies, pipelined
// requests, and unread responses.
constexpr std::size_t kMaxBufferedBytes = 64 << 20;

}  // namespace

bool ConnectionTable::Candidate::GivesWayBefore(const Candidate& other) const {
  return std::tie(siblings, waited) > std::tie(other.siblings, other.waited);
}

// `filter` takes a connection, its siblings and how long it has waited.
template <typename Filter>
std::vector<ConnectionTable::Candidate> ConnectionTable::Candidates(const Filter& filter) const {
  const Seconds now = SteadyNow();
  std::vector<Candidate> candidates;
  for (const auto& [connection, count] : served_) {
    const Seconds waited = now - connection->waiting_since();
    if (filter(*connection, count->second, waited)) {
      candidates.push_back({count->second, waited, connection});
    }
  }
  return candidates;
}

template <typename Filter>
ConnectionTable::Connection ConnectionTable::FirstToGiveWay(const Filter& filter) const {
  const std::vector<Candidate> candidates = Candidates(filter);
  const auto first = std::ranges::min_element(candidates, &Candidate::GivesWayBefore);
  return first == candidates.end() ? nullptr : first->connection;
}

void ConnectionTable::Admit(const Connection& connection) {
  if (served_.size() < limits_.served || MakeRoomFor(*connection)) {
    const auto count = by_address_.emplace(connection->address(), 0).first;
    served_.emplace(connection, count);
    ++count->second;
    return connection->Serve();
  }
  if (turned_away_.size() >= limits_.turned_away) Connection(turned_away_.front())->Drop();
  turned_away_.push_back(connection);
  connection->TurnAway(
      fmt::format("The server has its limit of {} connections (--max-connections). Try again.",
                  limits_.served));
}

bool ConnectionTable::MakeRoomFor(const HttpConnection& newcomer) {
  const auto found = by_address_.find(newcomer.address());
  const std::size_t own = 1 + (found == by_address_.end() ? 0 : found->second);
  const Connection other =
      FirstToGiveWay([&](const HttpConnection& each, std::size_t siblings, Seconds waited) {
        return each.awaits_client() && (siblings > own || waited >= limits_.grace);
      });
  if (other) other->Drop();
  return other != nullptr;
}

void ConnectionTable::Forget(const Connection& connection) {
  const auto found = served_.find(connection);
  if (found == served_.end()) {
    std::erase(turned_away_, connection);
    return;
  }
  if (--found->second->second == 0) by_address_.erase(found->second);
  served_.erase(found);
}

// Frees a quarter of the limit at once, so that a flood does not cost a search for each read.
// Connections with small buffers are spared; together they hold less than half of the limit.
void ConnectionTable::LimitBuffers(const ConnectionContext& context) {
  if (context.buffered_bytes <= kMaxBufferedBytes) return;
  std::vector<Candidate> candidates =
      Candidates([&](const HttpConnection& each, std::size_t /*siblings*/, Seconds /*waited*/) {
        return each.buffered_bytes() > kMaxBufferedBytes / 2 / served_.size();
      });
  std::ranges::sort(candidates, &Candidate::GivesWayBefore);
  for (const Candidate& candidate : candidates) {
    if (context.buffered_bytes <= kMaxBufferedBytes / 4 * 3) break;
    candidate.connection->Drop();
  }
}

bool ConnectionTable::MakeRoomForBody(const HttpConnection& claimant) {
  const Connection other =
      FirstToGiveWay([&](const HttpConnection& each, std::size_t /*siblings*/, Seconds waited) {
        const BodyBudget::Share* const upload = each.upload();
        return waited >= limits_.grace && &each != &claimant && upload != nullptr &&
               upload->bytes() > 0 && upload->client() == claimant.upload()->client();
      });
  if (other) other->RefuseUpload();
  return other != nullptr;
}

// These two iterate over copies, because a connection that closes removes itself from the table.
void ConnectionTable::Drain() {
  for (const auto& [connection, count] : decltype(served_)(served_)) connection->Drain();
}

void ConnectionTable::DropAll() {
  for (const auto& [connection, count] : decltype(served_)(served_)) connection->Drop();
  for (const Connection& connection : std::deque(turned_away_)) connection->Drop();
}

}  // namespace lockstep
