#include "protocol/responses/response_store.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "protocol/api_error.h"
#include "protocol/requests/field.h"

namespace lockstep {
namespace {

// The nodes of the list and the map, the shared object, and the allocator's headers.
constexpr std::size_t kBookkeepingBytes = 416;

std::size_t SizeOf(const StoredResponse& response) {
  return kBookkeepingBytes + response.id.size() + Measure(response.messages).memory_bytes +
         response.body.size() + response.configuration.size() + response.events.size();
}

}  // namespace

ResponseStore::ResponseStore(std::size_t capacity) : ResponseStore(std::make_shared<Pool>()) {
  pool_->capacity = capacity;
}

ResponseStore::ResponseStore(std::shared_ptr<Pool> pool) : pool_(std::move(pool)) {
  const std::lock_guard lock(pool_->mutex);
  partition_ = &pool_->partitions.emplace_back();
}

void ResponseStore::Put(StoredResponse response) {
  const std::size_t size = SizeOf(response);
  for (std::string* text : {&response.body, &response.configuration, &response.events}) {
    text->shrink_to_fit();
  }
  const std::lock_guard lock(pool_->mutex);
  partition_->running.erase(response.id);
  if (size > pool_->capacity) return;
  Entries& entries = partition_->entries;
  entries.push_back({std::make_shared<const StoredResponse>(std::move(response)), size});
  partition_->by_id.emplace(entries.back().response->id, std::prev(entries.end()));
  partition_->bytes += size;
  pool_->bytes += size;
  while (pool_->bytes > pool_->capacity) {
    Partition& fullest = *std::ranges::max_element(pool_->partitions, {}, &Partition::bytes);
    pool_->Drop(fullest, fullest.entries.begin());
  }
}

void ResponseStore::PutRunning(const std::string& id,
                               std::shared_ptr<BackgroundResponse> response) {
  const std::lock_guard lock(pool_->mutex);
  partition_->running.emplace(id, std::move(response));
}

std::shared_ptr<BackgroundResponse> ResponseStore::Running(std::string_view id) const {
  const std::lock_guard lock(pool_->mutex);
  const auto found = partition_->running.find(id);
  return found == partition_->running.end() ? nullptr : found->second;
}

std::vector<std::shared_ptr<BackgroundResponse>> ResponseStore::AllRunning() const {
  const std::lock_guard lock(pool_->mutex);
  std::vector<std::shared_ptr<BackgroundResponse>> all;
  all.reserve(partition_->running.size());
  for (const auto& [id, response] : partition_->running) all.push_back(response);
  return all;
}

std::shared_ptr<const StoredResponse> ResponseStore::Get(std::string_view id, const char* field) {
  const std::lock_guard lock(pool_->mutex);
  Entries& entries = partition_->entries;
  entries.splice(entries.end(), entries, Find(id, field));
  return entries.back().response;
}

void ResponseStore::Erase(std::string_view id, const char* field) {
  const std::lock_guard lock(pool_->mutex);
  pool_->Drop(*partition_, Find(id, field));
}

std::size_t ResponseStore::BytesOf(std::string_view id) const {
  const std::lock_guard lock(pool_->mutex);
  const auto found = partition_->by_id.find(id);
  return found == partition_->by_id.end() ? 0 : found->second->bytes;
}

ResponseStore::Entries::iterator ResponseStore::Find(std::string_view id, const char* field) const {
  if (const auto found = partition_->by_id.find(id); found != partition_->by_id.end())
    return found->second;
  if (partition_->running.contains(id)) {
    throw RequestError(field, "The response {} is still running. Wait for its end, or cancel it.",
                       Quote(id));
  }
  throw NotFoundError(field, "Response with id {} not found. {}", Quote(id),
                      enabled() ? "It may have made room for newer ones."
                                : "Send the whole conversation as `input`, or start the server "
                                  "with VLLM_ENABLE_RESPONSES_API_STORE=1.");
}

void ResponseStore::Pool::Drop(Partition& partition, Entries::iterator entry) {
  partition.bytes -= entry->bytes;
  bytes -= entry->bytes;
  partition.by_id.erase(entry->response->id);
  partition.entries.erase(entry);
}

}  // namespace lockstep
