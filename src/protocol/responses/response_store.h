#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

namespace lockstep {

struct StoredResponse {
  std::string id;
  std::string messages;  // The conversation that it answers, less `instructions`, as JSON text.
  std::string body;      // As its client got it.
};

// Keeps one client's responses in memory. When the responses of all clients take more than the
// capacity, the client that has the most loses the one that it used longest ago. Any thread.
class ResponseStore {
 public:
  // With no capacity it keeps nothing, and its errors say how to change that.
  explicit ResponseStore(std::size_t capacity);

  // An empty store for another client, within the same capacity.
  ResponseStore Sibling() const { return ResponseStore(room_); }

  bool enabled() const { return room_->capacity > 0; }

  // Its id must be new.
  void Put(StoredResponse response);

  // These throw a NotFoundError for `field`.
  std::shared_ptr<const StoredResponse> Get(std::string_view id, const char* field);
  void Erase(std::string_view id, const char* field);

  // Zero if it is not stored.
  std::size_t BytesOf(std::string_view id) const;

 private:
  using Entries = std::list<std::shared_ptr<const StoredResponse>>;

  // One client's.
  struct Shelf {
    Entries entries;  // In the order of their last use.
    std::map<std::string_view, Entries::iterator> by_id;
    std::size_t bytes = 0;
  };

  // What siblings share.
  struct Room {
    void Drop(Shelf& shelf, Entries::iterator entry);

    std::size_t capacity = 0;
    std::mutex mutex;
    std::list<Shelf> shelves;
    std::size_t bytes = 0;
  };

  explicit ResponseStore(std::shared_ptr<Room> room);
  Entries::iterator Find(std::string_view id, const char* field) const;

  std::shared_ptr<Room> room_;
  Shelf* shelf_;
};

}  // namespace lockstep
