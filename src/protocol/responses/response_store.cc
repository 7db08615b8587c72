#include "protocol/responses/response_store.h"

#include <iterator>
#include <utility>

#include "protocol/api_error.h"
#include "protocol/field.h"

namespace lockstep {
namespace {

// The nodes of the list and the map, the shared object, and the allocator's headers.
constexpr std::size_t kBookkeepingBytes = 320;

std::size_t SizeOf(const StoredResponse& response) {
  return kBookkeepingBytes + response.id.size() + response.messages.size() + response.body.size();
}

}  // namespace

void ResponseStore::Put(StoredResponse response) {
  if (SizeOf(response) > capacity_) return;
  response.messages.shrink_to_fit();
  response.body.shrink_to_fit();
  const std::lock_guard lock(mutex_);
  bytes_ += SizeOf(response);
  entries_.push_back(std::make_shared<const StoredResponse>(std::move(response)));
  by_id_.emplace(entries_.back()->id, std::prev(entries_.end()));
  while (bytes_ > capacity_) Drop(entries_.begin());
}

std::shared_ptr<const StoredResponse> ResponseStore::Get(std::string_view id, const char* field) {
  const std::lock_guard lock(mutex_);
  entries_.splice(entries_.end(), entries_, Find(id, field));
  return entries_.back();
}

void ResponseStore::Erase(std::string_view id, const char* field) {
  const std::lock_guard lock(mutex_);
  Drop(Find(id, field));
}

ResponseStore::Entries::iterator ResponseStore::Find(std::string_view id, const char* field) {
  if (const auto found = by_id_.find(id); found != by_id_.end()) return found->second;
  throw NotFoundError(field, "The response {} is not stored. {}", Quote(id),
                      enabled() ? "It may have made room for newer ones."
                                : "Send the whole conversation as `input`, or start the server "
                                  "with VLLM_ENABLE_RESPONSES_API_STORE=1.");
}

void ResponseStore::Drop(Entries::iterator entry) {
  bytes_ -= SizeOf(**entry);
  by_id_.erase((*entry)->id);
  entries_.erase(entry);
}

}  // namespace lockstep
