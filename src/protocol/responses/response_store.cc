#include "protocol/responses/response_store.h"

#include <algorithm>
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

ResponseStore::ResponseStore(std::size_t capacity) : ResponseStore(std::make_shared<Room>()) {
  room_->capacity = capacity;
}

ResponseStore::ResponseStore(std::shared_ptr<Room> room) : room_(std::move(room)) {
  const std::lock_guard lock(room_->mutex);
  shelf_ = &room_->shelves.emplace_back();
}

void ResponseStore::Put(StoredResponse response) {
  const std::size_t size = SizeOf(response);
  if (size > room_->capacity) return;
  response.messages.shrink_to_fit();
  response.body.shrink_to_fit();
  const std::lock_guard lock(room_->mutex);
  Entries& entries = shelf_->entries;
  entries.push_back(std::make_shared<const StoredResponse>(std::move(response)));
  shelf_->by_id.emplace(entries.back()->id, std::prev(entries.end()));
  shelf_->bytes += size;
  room_->bytes += size;
  while (room_->bytes > room_->capacity) {
    Shelf& fullest = *std::ranges::max_element(room_->shelves, {}, &Shelf::bytes);
    room_->Drop(fullest, fullest.entries.begin());
  }
}

std::shared_ptr<const StoredResponse> ResponseStore::Get(std::string_view id, const char* field) {
  const std::lock_guard lock(room_->mutex);
  Entries& entries = shelf_->entries;
  entries.splice(entries.end(), entries, Find(id, field));
  return entries.back();
}

void ResponseStore::Erase(std::string_view id, const char* field) {
  const std::lock_guard lock(room_->mutex);
  room_->Drop(*shelf_, Find(id, field));
}

std::size_t ResponseStore::BytesOf(std::string_view id) const {
  const std::lock_guard lock(room_->mutex);
  const auto found = shelf_->by_id.find(id);
  return found == shelf_->by_id.end() ? 0 : SizeOf(**found->second);
}

ResponseStore::Entries::iterator ResponseStore::Find(std::string_view id, const char* field) const {
  if (const auto found = shelf_->by_id.find(id); found != shelf_->by_id.end()) return found->second;
  throw NotFoundError(field, "The response {} is not stored. {}", Quote(id),
                      enabled() ? "It may have made room for newer ones."
                                : "Send the whole conversation as `input`, or start the server "
                                  "with VLLM_ENABLE_RESPONSES_API_STORE=1.");
}

void ResponseStore::Room::Drop(Shelf& shelf, Entries::iterator entry) {
  shelf.bytes -= SizeOf(**entry);
  bytes -= SizeOf(**entry);
  shelf.by_id.erase((*entry)->id);
  shelf.entries.erase(entry);
}

}  // namespace lockstep
